// The part of the scalar tape that arithmetic on Reals writes to, inline in the user's code.
//
// A statement is one operation, and the nth gives slot n. It is zero, one or two partial derivatives and then the
// slots of its inputs, so that it can be read backward. Slot 0 takes the shares of constants, and is never read.
#pragma once

#include <spool/detail/compiler.h>

#include <cstdint>

SPOOL_API_BEGIN
namespace spool::detail {

/// A partial derivative, or the inputs.
union Word {
  double partial;
  std::uint64_t inputs;
};

enum class Form : std::uint8_t { two_partials, one_partial, sum, difference };

inline constexpr int kSlotBits = 31;
inline constexpr int kMaxStatementLength = 3;

constexpr std::uint64_t pack_inputs(Form form, std::uint64_t first, std::uint64_t second) {
  return first | second << kSlotBits | static_cast<std::uint64_t>(form) << 2 * kSlotBits;
}

/// The scalar tape that this thread is writing. While there is none, all of it is zero.
struct Cursor {
  Word* next;
  /// There is room for one more statement as long as `next` is below this.
  Word* limit;
  /// The key of slot 0, with kMarked once the tape has a mark.
  std::uint64_t first_key;
  std::uint64_t slots;
};

extern constinit thread_local Cursor cursor;

/// A key with this bit names a Var, and not a slot.
inline constexpr std::uint64_t kBoxed = std::uint64_t{1} << 63;
/// Set with kBoxed if that Var has no single value, because it is being traced or mapped.
inline constexpr std::uint64_t kAbstract = std::uint64_t{1} << 62;
/// The value may depend on what another thread's tape tracks. Its range of keys is marked, so that the tape can reject
/// it.
inline constexpr std::uint64_t kMarked = std::uint64_t{1} << 61;

}  // namespace spool::detail
SPOOL_API_END
