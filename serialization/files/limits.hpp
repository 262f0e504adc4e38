// Checks against FileLimits, which give every reader the same error message.
#pragma once

#include <spool/file_limits.hpp>
#include <string_view>

namespace spool::detail {

using Limit = std::int64_t FileLimits::*;

/// Throws if `amount` is past the limit. The message starts with `what`, such as `tensor "w"`, and says how to raise
/// it.
void require_within(Limit limit, std::int64_t amount, std::string_view what);

/// Adds up the memory that the parts of one file will take.
class MemoryBudget {
 public:
  /// Throws once the total is past the limit.
  void add(std::uint64_t bytes, std::string_view what = "the file, once unpacked,");

 private:
  std::int64_t total_ = 0;
};

}  // namespace spool::detail
