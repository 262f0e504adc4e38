// The place in the user's code that an error names.
#pragma once

#include <spool/detail/compiler.h>

SPOOL_API_BEGIN
namespace spool::detail {

/// Like std::source_location, which Clang 14 lacks. A null file means that the place is unknown.
struct SourceLine {
  /// As a default argument, this is the line of the call.
  SPOOL_ALWAYS_INLINE static constexpr SourceLine current(const char* file = SPOOL_CALLER_FILE,
                                                          const char* function = SPOOL_CALLER_FUNCTION,
                                                          int line = SPOOL_CALLER_LINE) {
    return {file, function, line};
  }

  const char* file = nullptr;
  const char* function = nullptr;
  int line = 0;
};

/// Reports that a traced Real was read, or that a traced Condition was branched on. The parts of the SourceLine come
/// one by one, so that they travel in registers and the caller's fast path stores nothing.
[[noreturn]] void throw_traced_read(const char* file, const char* function, int line);
[[noreturn]] void throw_traced_branch(const char* file, const char* function, int line);
/// Reports that a member of one of Eigen's factorisations has no traced form.
[[noreturn]] void throw_traced_member(const char* member, const char* remedy, SourceLine place);

}  // namespace spool::detail
SPOOL_API_END
