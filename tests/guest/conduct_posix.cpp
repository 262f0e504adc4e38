// What the host did not ask for does not happen. This file's name comes first, so it also sees spool's first use.
#include <fcntl.h>
#include <unistd.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <iostream>

#include "support/sanitizers.hpp"
#include "workout.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

// glibc's newlocale() never frees its copy of LOCPATH.
extern "C" const char* __lsan_default_suppressions() { return "leak:argz_add_sep"; }

namespace spool::testing {
namespace {

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

std::string signal_state() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  std::string state;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    state += fmt::format("{}:{},{},{} ", number, reinterpret_cast<void*>(action.sa_handler), action.sa_flags,
                         sigismember(&blocked, number));
  }
  return state;
}

std::string host_state() {
  std::string state = fmt::format("threads {}, files {}, rounding {}, locales {} {}, stream {} {}, signals {}",
                                  entries_of("/proc/self/task").size(), entries_of("/proc/self/fd").size(),
                                  std::fegetround(), std::setlocale(LC_ALL, nullptr), std::locale().name(),
                                  static_cast<int>(std::cout.flags()), std::cout.precision(), signal_state());
#ifdef __x86_64__
  constexpr unsigned kRaisedFlags = 0x3F;
  state += fmt::format(", traps and flush-to-zero {}", _mm_getcsr() & ~kRaisedFlags);
#endif
#if __has_include(<sys/single_threaded.h>)
  // This also shows a thread that has ended again.
  state += fmt::format(", never a thread {}", __libc_single_threaded != 0);
#endif
  return state;
}

// What `action` sends to standard output and standard error, by any route.
std::string output_of(const Scratch& folder, const std::function<void()>& action) {
  const auto point_to = [](int out, int error) {
    std::cout.flush();
    std::fflush(nullptr);
    dup2(out, STDOUT_FILENO);
    dup2(error, STDERR_FILENO);
  };
  const int out = dup(STDOUT_FILENO), error = dup(STDERR_FILENO);
  const int file = open(folder.write("output", "").c_str(), O_WRONLY);
  point_to(file, file);
  try {
    action();
  } catch (const std::exception& thrown) {
    std::cerr << thrown.what();
  }
  point_to(out, error);
  for (const int descriptor : {out, error, file}) close(descriptor);
  return contents(folder / "output");
}

std::string unobtrusive_workout(const Scratch& folder) {
  const std::string before = host_state();
  std::string results;
  CHECK(output_of(folder, [&] { results = workout(folder); }) == "");
  CHECK(host_state() == before);
  return results;
}

TEST_CASE_FIXTURE(Scratch, "a workout prints nothing, and leaves threads, signals, locale and rounding alone") {
  const std::string results = unobtrusive_workout(*this);
  CHECK(contains(results, "[1234.5, 0.25] [1234.5, 0.25]"));
  CHECK_FALSE(contains(results, "not refused"));
  CHECK(output_of(*this, [] { std::cout << "seen"; }) == "seen");

  std::fesetround(FE_TOWARDZERO);
  unobtrusive_workout(*this);
  std::fesetround(FE_TONEAREST);
}

#ifdef SPOOL_LOCALES
TEST_CASE_FIXTURE(Scratch, "the host's locale changes no result, file or message") {
  const std::string expected = workout(*this);
  setenv("LOCPATH", SPOOL_LOCALES, 1);
  for (const std::string name : {"de_DE", "ps_AF"}) {
    INFO(name);
    std::locale::global(std::locale(name));
    CHECK(std::to_string(0.5) != "0.500000");
    const std::string results = unobtrusive_workout(*this);
    std::locale::global(std::locale::classic());
    CHECK(results == expected);
  }
}
#endif

#ifdef __linux__
// ThreadSanitizer starts a thread of its own.
TEST_CASE("set_threads() starts just those threads, and they take none of the host's signals" *
          doctest::skip(SPOOL_THREAD_SANITIZER)) {
  const std::string signals = signal_state();
  const std::vector<fs::path> before = entries_of("/proc/self/task");
  set_threads(3);
  CHECK(signal_state() == signals);
  CHECK(entries_of("/proc/self/task").size() == before.size() + 2);

  // A host that blocks a signal in its own threads expects to find it waiting. A worker that took it would die of it.
  sigset_t user;
  sigemptyset(&user);
  sigaddset(&user, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &user, nullptr);
  kill(getpid(), SIGUSR1);
  set_threads(1);
  const timespec at_once{};
  CHECK(sigtimedwait(&user, nullptr, &at_once) == SIGUSR1);
  pthread_sigmask(SIG_UNBLOCK, &user, nullptr);
}
#endif

}  // namespace
}  // namespace spool::testing
