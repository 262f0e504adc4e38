#include "sweep.hpp"

#include "runtime/platform.hpp"

namespace spool::testing {
namespace {

enum class Ending { undisturbed, got_over, failed };

// Runs an attempt with a fault at the given point. The results are set unless it failed.
using Disturb = std::function<Ending(const Attempt&, std::int64_t point, Vars& results)>;

std::vector<Numbers> numbers_in(const Vars& results) {
  std::vector<Numbers> all;
  for (const Var& result : results) all.push_back(result.to_vector());
  return all;
}

// A sanitizer makes each attempt far slower, so there the points thin out. A plain build visits them all.
std::int64_t point_after(std::int64_t point) { return point + 1 + (detail::kAddressSanitizer ? point / 24 : 0); }

// Gives the number of failures.
int sweep(const Setup& setup, const Disturb& disturb) {
  const std::vector<Numbers> expected = numbers_in(setup()());
  int failures = 0;
  for (std::int64_t point = 0;; point = point_after(point)) {
    CAPTURE(point);
    const std::int64_t before = bytes_in_use();
    Ending ending = Ending::undisturbed;
    bool right = false;
    {
      const Attempt attempt = setup();
      release_cached_memory();
      Vars results;
      ending = disturb(attempt, point, results);
      right = numbers_in(ending == Ending::failed ? attempt() : results) == expected;
    }
    const std::int64_t leaked = bytes_in_use() - before;
    REQUIRE(right);
    REQUIRE(leaked == 0);
    if (ending == Ending::undisturbed) return failures;
    failures += ending == Ending::failed ? 1 : 0;
  }
}

Disturb short_of(Shortage::Of source, std::int64_t refused) {
  return [=](const Attempt& attempt, std::int64_t point, Vars& results) {
    try {
      const Shortage shortage(source, point, refused);
      results = attempt();
      return shortage.has_struck() ? Ending::got_over : Ending::undisturbed;
    } catch (const std::bad_alloc&) {
      return Ending::failed;
    } catch (const OutOfMemory&) {
      return Ending::failed;
    } catch (const Error& error) {
      // A kernel has only a message to give.
      REQUIRE(contains(error.what(), "out of memory"));
      REQUIRE(!contains(error.what(), "cannot allocate"));
      return Ending::failed;
    }
  };
}

struct Foreign {};
struct Mishap : std::runtime_error {
  Mishap() : runtime_error("mishap") {}
};

// The calls of may_throw() that are still to pass. It is negative when none is to throw.
std::int64_t calls_to_pass = -1;
void (*throw_now)() = nullptr;

template <class Exception>
Ending throwing(const Attempt& attempt, std::int64_t point, Vars& results) {
  calls_to_pass = point;
  throw_now = [] { throw Exception(); };
  try {
    results = attempt();
    return std::exchange(calls_to_pass, -1) < 0 ? Ending::got_over : Ending::undisturbed;
  } catch (const Exception&) {
    return Ending::failed;
  } catch (const Error& error) {
    REQUIRE(contains(error.what(), "its kernel threw"));
    return Ending::failed;
  }
}

}  // namespace

void starve_after(const Setup& setup) {
  const HostAllocator allocator;
  CHECK(sweep(setup, short_of(Shortage::Of::operator_new, 1)) > 0);
  CHECK(sweep(setup, short_of(Shortage::Of::operator_new, Shortage::kForGood)) > 0);
  // spool asks a second time before it gives up.
  sweep(setup, short_of(Shortage::Of::host_allocator, 2));
}

void starve(const Attempt& attempt) {
  starve_after([&] { return attempt; });
}

void interrupt_after(const Setup& setup) {
  CHECK(sweep(setup, throwing<Mishap>) > 0);
  CHECK(sweep(setup, throwing<Foreign>) > 0);
}

void may_throw() {
  if (calls_to_pass >= 0 && calls_to_pass-- == 0) throw_now();
}

Var as_result(const std::string& text) { return tensor(Numbers(text.begin(), text.end())); }

}  // namespace spool::testing
