#include "files/limits.hpp"

#include <algorithm>
#include <mutex>

#include "runtime/text.hpp"

namespace spool {

using namespace detail;

namespace {

struct NamedLimit {
  Limit limit;
  std::string_view name;
  std::string_view unit;
};

constexpr NamedLimit kNamedLimits[] = {{&FileLimits::nesting, "nesting", "levels of nesting"},
                                       {&FileLimits::rank, "rank", "axes"},
                                       {&FileLimits::nodes, "nodes", "nodes"},
                                       {&FileLimits::memory, "memory", "bytes"}};

constinit FileLimits limits_in_force;

// A host may set limits from a static initialiser, and MinGW's mutex has no constant one.
std::mutex& limits_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

void set_file_limits(const FileLimits& limits) {
  for (const NamedLimit& named : kNamedLimits) {
    if (limits.*named.limit < 1) fail("the limit on {} must be positive, but is {}", named.name, limits.*named.limit);
  }
  const std::lock_guard lock(limits_mutex());
  limits_in_force = limits;
}

FileLimits file_limits() {
  const std::lock_guard lock(limits_mutex());
  return limits_in_force;
}

void detail::require_within(Limit limit, std::int64_t amount, std::string_view what) {
  const std::int64_t allowed = file_limits().*limit;
  for (const NamedLimit& named : kNamedLimits) {
    if (named.limit != limit || amount <= allowed) continue;
    fail("{} has more than the {} {} that are allowed. To allow more, use set_file_limits(), or --limit {}=N", what,
         allowed, named.unit, named.name);
  }
}

void MemoryBudget::add(std::uint64_t bytes, std::string_view what) {
  total_ += static_cast<std::int64_t>(std::min<std::uint64_t>(bytes, INT64_MAX - total_));
  require_within(&FileLimits::memory, total_, what);
}

}  // namespace spool
