// Machine code: that it agrees with the interpreter and with eager calls, and how it treats its memory.
#ifdef __linux__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <fstream>
#include <sstream>

#include "agreement.hpp"
#include "random_scalars.hpp"

namespace spool::test {
namespace {

Vars replayed(const Plan& plan, const Vars& arguments) {
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  if (const Status status = plan.run(workspace, tensors_of(arguments), outputs); !status.ok())
    throw Error(status.message());
  return {outputs.begin(), outputs.end()};
}

// Counts the elements that differ by more than rounding, or in being NaN or infinite, or in the sign of a zero.
int differences(const Var& got, const Var& expected, bool zeros_have_signs) {
  const std::vector<double> a = got.to_vector(), b = expected.to_vector();
  const double tolerance = got.dtype() == float32 ? 2e-3 : 1e-9;
  int count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const bool same = a[i] == b[i]
                          ? !zeros_have_signs || std::signbit(a[i]) == std::signbit(b[i])
                          : (std::isnan(a[i]) && std::isnan(b[i])) ||
                                (std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i])));
    count += same ? 0 : 1;
  }
  return count;
}

// The first result of `f` is a function's own value, and any others are derivatives. Gives the steps of the plan that
// is compiled by default.
std::string check_all_engines(const Function& f, const std::vector<Vars>& points) {
  const Graph graph = trace_on(f, points[0]);
  const Plan by_default = compile(graph);
  const Interpreted interpreted;
  const Plan by_interpreter = compile(graph);
  CHECK(occurrences(by_interpreter.describe(), "native") == 0);
  for (const Vars& point : points) {
    const Vars eager = f(point), first = replayed(by_default, point), second = replayed(by_interpreter, point);
    for (std::size_t j = 0; j < eager.size(); ++j) {
      INFO("result ", j, " at ", point[0]);
      CHECK(differences(first[j], eager[j], j == 0) == 0);
      CHECK(differences(second[j], eager[j], j == 0) == 0);
    }
  }
  return by_default.describe();
}

Function with_jacobian(const Function& f, Mode mode) {
  return [=](const Var& x) { return Vars{f(x), jacobian(f, {0}, mode)(x)}; };
}

Var wavy(const Var& x) {
  Var y = x;
  for (int i = 0; i < 12; ++i) y = y * 0.9 + y * x * 0.01 + (i % 4 == 0 ? sin(y) : square(x) / 7);
  return y;
}

#ifdef __linux__
struct AnonymousCode {
  std::uint64_t bytes = 0;
  bool is_writable = false;
};

AnonymousCode anonymous_code() {
  AnonymousCode found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t begin = 0, end = 0;
    char dash = 0;
    std::string permissions, offset, device, inode, name;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> permissions >> offset >> device >> inode >> name;
    if (permissions[2] != 'x' || !name.empty()) continue;
    found.bytes += end - begin;
    found.is_writable = found.is_writable || permissions[1] == 'w';
  }
  return found;
}

// As a hardened service has it. Gives false if the system has no such filters.
bool forbid_executable_memory() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 1, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}
#endif

}  // namespace

TEST_SUITE("native code") {
  TEST_CASE("random scalar programs agree in every engine, also at NaN, infinity and zero") {
    for (unsigned seed = 0; seed < 48; ++seed) {
      INFO("seed ", seed);
      const DType dtype = seed % 4 == 3 ? float32 : float64;
      // The long ones have far more live values than registers.
      const Function f = random_scalar_function(seed, seed % 16 == 5 ? 400 : 40);
      std::vector<Vars> points;
      for (unsigned point = 0; point < 5; ++point) points.push_back({awkward_numbers(5 * seed + point, {6}, dtype)});
      const std::string steps =
          check_all_engines(with_jacobian(f, seed % 2 == 0 ? Mode::forward : Mode::reverse), points);
      CHECK(occurrences(steps, "native") == (native_code() ? 1 : 0));
    }
  }

  TEST_CASE("the same programs agree under vmap, whose examples are the lanes of vector code") {
    for (unsigned seed = 0; seed < 32; ++seed) {
      INFO("seed ", seed);
      const DType dtype = seed % 3 == 2 ? float32 : float64;
      const std::int64_t rows = 17 + 3 * seed;
      const Function f =
          vmap(with_jacobian(random_scalar_function(seed, 60), seed % 2 == 0 ? Mode::forward : Mode::reverse));
      const std::string steps =
          check_all_engines(f, {{awkward_numbers(seed, {rows, 6}, dtype)}, {noise(seed, {rows, 6}, dtype)}});
      CHECK((occurrences(steps, fmt::format("for each of {} rows", rows)) > 0) == native_code());
    }
  }

  TEST_CASE("rows read and write masks, and values that do not vary with the row") {
    for (const DType dtype : {float32, float64}) {
      const auto f = [](const Var& x, const Var& keep, const Var& scale) {
        const Var y = where(keep, wavy(x * scale), floor(x) - atan2(x, scale));
        return Vars{y, cast(y > 0.5 && !keep, x.dtype()), y < x};
      };
      for (const std::int64_t rows : {8, 9, 31}) {
        const Vars point = {noise(1, {rows}, dtype), noise(2, {rows}) > 0, noise(3, {}, dtype)};
        CHECK((occurrences(check_all_engines(f, {point}), "rows") == 1) == native_code());
      }
    }
  }

  TEST_CASE("threads share the rows, and change no bit") {
    const Var x = noise(1, {16 * 200 + 1, 6});
    const Graph graph = trace_on(vmap(jacobian(random_scalar_function(1, 60))), {x});
    const Plan alone = compile(graph);
    set_threads(2);
    const Plan shared = compile(graph);
    const bool same = replayed(shared, {x})[0].to_vector() == replayed(alone, {x})[0].to_vector();
    set_threads(1);
    CHECK(same);
    CHECK((occurrences(shared.describe(), "rows") == 1) == native_code());
    if (native_code()) CHECK(shared.workspace_bytes() > alone.workspace_bytes());
    check_close(replayed(shared, {x}), graph({x}));
  }

  TEST_CASE("a zero cotangent stays zero in code that first tries plain products") {
    const auto f = [](const Var& x) {
      Var total = x[0];
      for (int i = 0; i < 20; ++i) total = total * x[2] + where(x[1] > 0, sqrt(x[1] * (i + 1)) / x[1], x[0]);
      return total;
    };
    const Vars at_zero = {tensor<double>({1, 0, 0.5})};
    check_all_engines(value_and_grad(f), {at_zero, {tensor<double>({1, 2, 0.5})}, {tensor<double>({1, -1, NAN})}});
    CHECK(replayed(compile(trace_on(grad(f), at_zero)), at_zero)[0].to_vector()[1] == 0);
  }

#ifdef __linux__
  TEST_CASE("code is never writable, and is freed with its plan") {
    const Graph graph = trace_on(wavy, {noise(1, {})});
    const bool is_native = native_code();
    const AnonymousCode before = anonymous_code();
    {
      const Plan plan = compile(graph);
      CHECK((anonymous_code().bytes > before.bytes) == is_native);
      CHECK(anonymous_code().is_writable == before.is_writable);
    }
    CHECK(anonymous_code().bytes == before.bytes);
  }

  TEST_CASE("a process that may have no executable memory still gets the answer") {
    const Vars point = {noise(1, {50})};
    const Function f = grad([](const Var& x) { return sum(wavy(x)); });
    const Graph graph = trace_on(f, point);
    const Var expected = f(point)[0];
    constexpr int kNoFilters = 2;
    const pid_t child = fork();
    if (child == 0) {
      if (!forbid_executable_memory()) _exit(kNoFilters);
      bool is_right = true;
      // The first plan meets the refusal when its code is ready, and the second knows of it from the start.
      for (const Plan& plan : {compile(graph), compile(graph)}) {
        is_right = is_right && differences(replayed(plan, point)[0], expected, false) == 0 &&
                   occurrences(plan.describe(), "native") == 0;
      }
      _exit(is_right && !native_code() ? 0 : 1);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(WIFEXITED(status));
    WARN_MESSAGE(WEXITSTATUS(status) != kNoFilters, "this system has no seccomp filters");
    CHECK(WEXITSTATUS(status) != 1);
  }
#endif
}

}  // namespace spool::test
