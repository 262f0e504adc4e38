// The exported files as their user meets them: names, linking, refusals and the command.
#include "batch.hpp"
#include "perceptron.hpp"
#include "runtime/text.hpp"
#ifdef SPOOL_PROGRAM
#include "serialization/shell.hpp"
#endif

namespace spool::testing {
namespace {

Graph doubling() {
  return trace([](const Var& x) { return 2 * x; }, {{"x", float32, {"batch"}}});
}

}  // namespace

TEST_CASE_FIXTURE(Scratch, "any name becomes an identifier, and stays text in comments") {
  const std::vector<std::string> names = {"*/ x /*",
                                          "?\?/",
                                          "a\nb\\",
                                          "int",
                                          "expf",
                                          "NAN",
                                          "a.b",
                                          "a_b",
                                          "A_B",
                                          "a_b_2",
                                          "größe",
                                          "9",
                                          "@OK",
                                          "{}",
                                          "run",
                                          "status",
                                          std::string(5000, 'n')};
  std::vector<Port> ports;
  std::vector<std::string> outputs;
  Vars weights;
  for (const std::string& name : names) {
    ports.push_back({name, float32, {}});
    outputs.push_back(name + "?");
    weights.push_back(parameter(scalar(2.0F), name + "!"));
  }
  const auto f = [&](Vars x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = exp(sum(x[i] * weights[i]));
    return x;
  };
  const Graph graph = trace(f, ports, outputs);
  save_c(graph, *this / "3 names.c");
  save_c(graph, *this / "in.c");
  succeed(*this, c_compiler() + " -c '3 names.c' in.c");
  const std::string header = contents(*this / "3 names.h");
  for (const char* phrase : {"model_3_names_run(", "in_int[1]", "in_a_b[1]", "in_a_b_2[1]", "in_A_B_4[1]",
                             "model_3_names_param_expf[1]", R"("\x2a/ x /\x2a")", R"("a\x0ab\x5c")"})
    CHECK(contains(header, phrase));
}

TEST_CASE_FIXTURE(Scratch, "two models link into one program, whose C++ sets a parameter") {
  const Var w = parameter(tensor<float>({1, 2}), "layer.w");
  const Graph graph = trace([&](const Var& x) { return sum(x * w); }, {{"x", float32, {"batch", 2}}}, {"y"});
  save_c(graph, *this / "one.c", {.sizes = {{"batch", 1}}});
  save_c(graph, *this / "two.c", {.prefix = "Pair", .sizes = {{"batch", 2}}});
  write("main.cpp", R"(#include "one.h"
#include "two.h"
int main() {
  const float x[PAIR_IN_X_SIZE] = {1, 10, 100, 1000};
  float a[ONE_OUT_Y_SIZE], b[PAIR_OUT_Y_SIZE];
  Pair_param_layer_w[1] = 3;
  return one_run(x, a) == ONE_OK && Pair_run(x, b) == PAIR_OK && a[0] == 21 && b[0] == 3131 ? 0 : 1;
})");
  succeed(*this, fmt::format("{0} -c one.c two.c && c++ {1} main.cpp one.o two.o -o main && ./main", c_compiler(),
                             from_environment("SPOOL_C_FLAGS", "")));
}

TEST_CASE_FIXTURE(Scratch, "runs in their own work memory can overlap") {
  const auto f = [](const Var& x) { return sum(cumsum(cumsum(expand(x, {2000})))); };
  save_c(trace(f, {{"x", float64, {}}}), *this / "model.c");
  write("main.cpp", R"(#include <thread>
#include "model.h"
static_assert(sizeof(model_work) == MODEL_ARENA_BYTES && MODEL_ARENA_BYTES > 0, "");
bool is_right(double x) {
  model_work work;
  double y = 0;
  for (int i = 0; i < 3000; ++i) {
    if (model_run_with(&work, &x, &y) != MODEL_OK || y != x * 2000 * 2001 * 2002 / 6) return false;
  }
  return true;
}
int main() {
  bool other = false;
  std::thread thread([&] { other = is_right(3); });
  const bool own = is_right(-1);
  thread.join();
  return own && other ? 0 : 1;
})");
  succeed(*this, fmt::format("{0} -c model.c && c++ {1} -pthread main.cpp model.o -o main && ./main", c_compiler(),
                             from_environment("SPOOL_C_FLAGS", "")));
}

TEST_CASE_FIXTURE(Scratch, "no file's name gives a symbol that the system's headers have") {
  std::string system = "#define _GNU_SOURCE\n";
  std::istringstream headers(
      "aio argp arpa/inet arpa/nameser arpa/telnet assert complex ctype dirent dlfcn errno fcntl fenv float fmtmsg "
      "fnmatch ftw glob grp iconv "
      "inttypes langinfo limits locale math mcheck monetary mqueue net/if netdb netinet/in netinet/tcp nl_types nss "
      "poll proc_service pthread "
      "pwd regex sched search semaphore setjmp signal spawn stdarg stddef stdio stdlib string strings sys/ipc sys/mman "
      "sys/msg "
      "sys/resource sys/select sys/sem sys/shm sys/socket sys/stat sys/statvfs sys/syscall sys/time sys/times "
      "sys/timex sys/types sys/uio "
      "sys/un sys/utsname sys/wait sysexits syslog tar termios thread_db threads time ulimit unistd utime utmpx wchar "
      "wctype wordexp");
  for (std::string name; headers >> name;)
    system += fmt::format("#if __has_include(<{0}.h>)\n#include <{0}.h>\n#endif\n", name);
  write("all.h", system);
  const std::string cc = from_environment("CC", "cc") + " -Wall -Werror -Wno-cpp";

  // The headers themselves say which prefixes are at risk.
  std::vector<std::string> prefixes = {"f", "r", "w", "x", "si", "o", "s", "e", "sig", "int", "exit", "seek", "in"};
  std::istringstream endangered(succeed(
      *this,
      cc + " -E -dD -P all.h | grep -oE '\\b[A-Za-z][A-Za-z0-9_]*_(OK|status|run|run_with|work|INCLUDED|CHECKSUM)\\b'"
           " | sed -E 's/_(OK|status|run|run_with|work|H_INCLUDED|H_CHECKSUM)$//' | grep -v __ | sort -u"));
  for (std::string prefix; endangered >> prefix;) prefixes.push_back(prefix);
  std::string ours, sources;
  std::set<std::string> capitals;
  for (const std::string& prefix : prefixes) {
    if (!capitals.insert(detail::upper_case(prefix)).second) continue;
    save_c(doubling(), *this / (prefix + ".c"), {.sizes = {{"batch", 1}}});
    ours += fmt::format("#include \"{}.h\"\n", prefix);
    sources += fmt::format("#include \"{}.c\"\n", prefix);
  }
  const std::string program = R"(int main(void) {
  float x = 3, y;
  si_status_ status = si_run(&x, &y);
  return status == SI_OK && f_run(&x, &y) == F_OK_ && r_run(&x, &y) == R_OK_ && y == 6 && R_OK == PLAIN ? 0 : 1;
})";
  write("after.c", system + sources + program);
  write("before.c", "#define _GNU_SOURCE\n" + ours + system + program);
  write("alone.c", sources + "si_status plain;\nint zero[F_OK + W_OK + X_OK == 0 ? 1 : -1];\n" + program);
  succeed(*this, fmt::format("{0} -DPLAIN=4 after.c -o after && ./after && {0} -DPLAIN=4 -fsyntax-only before.c && "
                             "{1} -DPLAIN=0 alone.c -o alone && ./alone",
                             cc, c_compiler()));
}

TEST_CASE_FIXTURE(Scratch, "a C file does not compile with the header of another export") {
  save_c(doubling(), *this / "model.c", {.sizes = {{"batch", 1}}});
  const std::string stale = contents(*this / "model.h");
  save_c(doubling(), *this / "model.c", {.sizes = {{"batch", 2}}});
  write("model.h", stale);
  CHECK(contains(succeed(*this, "! " + c_compiler() + " -c model.c"), "different exports"));
}

TEST_CASE_FIXTURE(Scratch, "a run of pointwise operators is one loop, and memory is reused") {
  const auto f = [](Var x) {
    for (int i = 0; i < 10; ++i) x = cumsum(sin(x) * 2 + 1);
    return x;
  };
  save_c(trace(f, {{"x", float32, {25}}}), *this / "model.c");
  CHECK(contains(contents(*this / "model.h"), "MODEL_ARENA_BYTES 200\n"));
  CHECK(contains(contents(*this / "model.c"), "/* Sin, Mul, Add over [25] */"));
  CHECK_FALSE(contains(contents(*this / "model.c"), "step3"));
}

TEST_CASE_FIXTURE(Scratch, "operators with C++ kernels are refused by name, all at once") {
  const auto kernel = [](const std::vector<Tensor>& in, std::vector<Tensor>& out) { out[0].copy_from(in[0]); };
  const Function first = define_operator({.name = "UsersFirst", .kernel = kernel});
  const Function second = define_operator({.name = "UsersSecond", .kernel = kernel});
  const auto f = [&](const Var& x) { return scan(second, {first(x)}, {}, {.length = 2}).state; };
  CHECK_REFUSES(save_c(trace(f, {{"x", float32, {3}}}), *this / "model.c"), "UsersFirst", "UsersSecond");
  CHECK(names().empty());
}

TEST_CASE_FIXTURE(Scratch, "what cannot be exported is explained") {
  const CExportOptions sized{.sizes = {{"batch", 2}}};
  CHECK_REFUSES(save_c(doubling(), *this / "m.c"), "size \"batch\"");
  CHECK_REFUSES(save_c(doubling(), *this / "m.c", {.sizes = {{"batch", 1LL << 31}}}), "32-bit");
  const auto far_apart = [](const Var& x) {
    return conv(x, ones({1, 1, 1}), {.strides = {1 << 30}, .pads = {1 << 30}});
  };
  CHECK_REFUSES(save_c(trace(far_apart, {{"x", float32, {1, 1, 3}}}), *this / "m.c"), "32-bit");
  CHECK_REFUSES(save_c(doubling(), *this / "m.c", {.examples = {zeros({2, 2})}}), "input \"x\"");
  CHECK_REFUSES(save_c(doubling(), *this / "m.h", sized), ".c");
  CHECK_REFUSES(save_c(doubling(), *this / "a\"b.c", sized), "include");
  CHECK_REFUSES(save_c(doubling(), *this / "m.c", {.prefix = "a-b", .sizes = sized.sizes}), "\"a-b\"");
  const auto reshaping = [](const Var& x, const Var& shape) { return reshape(x, shape); };
  CHECK_REFUSES(save_c(trace(reshaping, {{"x", float32, {4}}, {"shape", int64, {2}}}), *this / "m.c"), "\"shape\"");
  CHECK(names().empty());
}

#ifdef SPOOL_PROGRAM
TEST_CASE_FIXTURE(Shell, "spool export writes C at the sizes that it is given") {
  CHECK(output("export graph.json -o model.c --sizes batch=5") == "");
  CHECK(contains(contents(*this / "model.h"), "model_run(const float in_x[15], float out_loss[1]);"));
  output("grad graph.json --of loss --wrt x -o slope.json");
  output("export slope.json --inputs inputs.json --prefix d -o slope.c");
  CHECK(contains(contents(*this / "slope.h"), "d_run(const float in_x[6], float out_loss[1], float out_x_grad[6]);"));
  succeed(*this, c_compiler() + " -c model.c slope.c");

  check_fails("export graph.json -o model.c", 1, "\"batch\"");
  check_fails("export graph.json -o model.c --sizes batch=2 --inputs inputs.json", 2, "not both");
  check_fails("export graph.json -o model.onnx --sizes batch=2", 2, "export to C");
}
#endif

TEST_CASE_FIXTURE(Scratch, "a Cortex-M4 needs only libm" * doctest::test_suite("cortex-m4") * doctest::skip()) {
  const auto mixture = [](const Var& image, const Var& filters, const Var& key) {
    const Var features = max_pool(gelu(conv(dropout(image, key, 0.25), filters, {.pads = {1, 1}})), {2, 2});
    const Var rows = layer_norm(reshape(features, {4, 16}), ones({16}), zeros({16})) + random_normal(key, {4, 16});
    const Var square = matmul(rows, transpose(rows));
    const auto step = [](const Var& state, const Var& row) { return tanh(state + sort(row)); };
    return det(square) + sum(cholesky(square)) + sum(eigh(square).values) + sum(pow(abs(image), 1.5)) +
           sum(softmax(scan(step, {zeros({16})}, {rows}).state[0]));
  };
  const Graph forward =
      trace(mixture, {{"image", float32, {1, 2, 8, 8}}, {"w", float32, {4, 2, 3, 3}}, {"key", int64, {}}});
  save_c(with_gradients(forward, "output", {"image", "w"}), *this / "single.c");
  save_c(TinyPerceptron().traced_step(), *this / "step.c");
  succeed(*this, fmt::format("arm-none-eabi-gcc {} -O2 -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard "
                             "-c single.c step.c",
                             kStrictC));

  std::set<std::string> allowed = {"memcpy", "memmove", "memset"};
  for (const char* name :
       {"cos", "erfc", "exp", "fmax", "frexp", "hypot", "ldexp", "log", "log1p", "pow", "sin", "sqrt", "tanh"})
    allowed.insert(std::string(name) + "f");
  const auto check_symbols = [&](const std::string& object, bool has_doubles) {
    std::istringstream symbols(succeed(*this, "arm-none-eabi-nm --undefined-only --just-symbols " + object));
    int count = 0;
    for (std::string symbol; symbols >> symbol; ++count) {
      const bool on_doubles = symbol.starts_with("__aeabi_d") || symbol.ends_with("2d");
      const bool in_runtime = symbol.starts_with("__aeabi_") && (has_doubles || !on_doubles);
      CHECK_MESSAGE((in_runtime || allowed.contains(symbol) || (has_doubles && allowed.contains(symbol + "f"))),
                    symbol);
    }
    CHECK(count > 0);
  };
  check_symbols("single.o", false);
  check_symbols("step.o", true);  // Adam keeps its rate and its counts of steps in float64.
}

}  // namespace spool::testing
