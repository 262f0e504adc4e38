// Exports many graphs, builds them into one program with one call of the C compiler, and runs that.
#pragma once

#include <cstring>
#include <spool/c_export.hpp>

#include "passes/specialize.hpp"
#include "serialization/scratch.hpp"

namespace spool::testing {

inline constexpr const char* kStrictC =
    "-std=c99 -Wall -Wextra -Werror -pedantic -Wvla -Wshadow -Wconversion -Wdouble-promotion";

inline std::string from_environment(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value ? value : fallback;
}

/// Runs a command in the folder, and gives what it printed. The test fails unless it succeeds.
inline std::string succeed(const Scratch& folder, const std::string& command) {
  const int status = std::system(fmt::format("cd '{}' && ({}) >printed 2>&1", folder.path().string(), command).c_str());
  std::string printed = contents(folder / "printed");
  REQUIRE_MESSAGE(status == 0, command, "\n", printed.substr(0, 8000));
  return printed;
}

/// The host's C compiler with the strictest flags. SPOOL_C_FLAGS can add others, such as sanitizers.
inline std::string c_compiler() {
  return fmt::format("{} {} {}", from_environment("CC", "cc"), kStrictC, from_environment("SPOOL_C_FLAGS", ""));
}

/// The same in type, shape and whatever is not finite, and otherwise within tolerance · (floor + |expected|).
inline Verdict matches(const Tensor& actual, const Tensor& expected, double tolerance, double floor = 1) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) return {"the types differ"};
  if (!is_float(actual.dtype())) {
    if (actual.to_vector<std::int64_t>() == expected.to_vector<std::int64_t>()) return {};
    return {fmt::format("got {}\nnot {}", actual, expected)};
  }
  const Numbers got = actual.to_vector(), wanted = expected.to_vector();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same = std::isfinite(wanted[i])
                          ? std::abs(got[i] - wanted[i]) <= tolerance * (floor + std::abs(wanted[i]))
                          : got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!same) return {fmt::format("element {} is {}, not {}", i, got[i], wanted[i])};
  }
  return {};
}

inline Graph traced_for(const Function& f, const Vars& arguments) {
  std::vector<Port> ports;
  for (const Var& x : arguments) {
    const Shape& shape = x.shape();
    ports.push_back({fmt::format("x{}", ports.size()), x.dtype(), {shape.begin(), shape.end()}});
  }
  return trace(f, ports);
}

class CBatch : public Scratch {
 public:
  struct Result {
    std::int64_t status = 0;
    std::vector<Tensor> outputs;
    /// After the run, in the order of Plan::parameters().
    std::vector<Tensor> parameters;
  };
  using Check = std::function<void(const Result&)>;

  /// Exports a graph for inputs like these, and gives its number.
  std::size_t add(const Graph& graph, const Vars& inputs) {
    const std::string name = fmt::format("m{}", models_.size());
    std::vector<Tensor> examples;
    for (const Var& input : inputs) examples.push_back(input.value());
    save_c(graph, *this / (name + ".c"), {.examples = examples});
    const Model& model = models_.emplace_back(
        Model{compile_for(graph, examples), detail::shape_deciding_inputs(detail::data_of(graph))});
    callers_ += caller(name, std::count(model.fixed.begin(), model.fixed.end(), false) + model.plan.outputs().size());
    table_ += fmt::format("call_{}, ", name);
    return models_.size() - 1;
  }

  /// Queues a run. Those of one model share its parameters.
  void run(std::size_t number, const Vars& inputs, std::string label, Check check) {
    const Model& model = models_[number];
    Job job{std::move(label), std::move(check), {0, model.plan.make_outputs(), {}}};
    for (const Port& port : model.plan.parameters()) {
      Shape shape;
      for (const Size& size : port.shape) shape.push_back(size.fixed());
      job.result.parameters.push_back(zeros(shape, port.dtype));
    }
    send(number);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (model.fixed[i]) continue;
      const Tensor input = inputs[i].value().contiguous();
      send('i');
      send(detail::byte_size(input));
      requests_.append(detail::elements<char>(input), detail::byte_size(input));
    }
    for (const Tensor& output : job.received()) {
      send('o');
      send(detail::byte_size(output));
    }
    send('.');
    jobs_.push_back(std::move(job));
  }

  /// Queues a comparison with the engine. The tolerance is for float32, and float64 gets its square.
  void compare(const std::string& label, const Function& f, const Vars& inputs, double tolerance = 1e-5,
               double floor = 1) {
    const Vars expected = f(inputs);
    run(add(traced_for(f, inputs), inputs), inputs, label, [=](const Result& result) {
      REQUIRE(result.status == 0);
      for (std::size_t j = 0; j < expected.size(); ++j) {
        const double allowed = expected[j].dtype() == float32 ? tolerance : tolerance * tolerance;
        CHECK_MESSAGE(matches(result.outputs[j], expected[j].value(), allowed, floor), "output ", j);
      }
    });
  }

  /// Builds the program, runs what is queued, and makes the checks.
  void finish() {
    write("main.c", fmt::format(kDriver, callers_, table_));
    write("requests", requests_);
    succeed(*this, c_compiler() + " main.c -lm -o main && ./main <requests >replies");
    std::istringstream replies(contents(*this / "replies"));
    for (Job& job : jobs_) {
      replies.read(reinterpret_cast<char*>(&job.result.status), sizeof(job.result.status));
      for (const Tensor& output : job.received())
        replies.read(detail::elements<char>(output), static_cast<std::streamsize>(detail::byte_size(output)));
      INFO(job.label);
      REQUIRE(replies.good());
      job.check(job.result);
    }
  }

 private:
  struct Model {
    Plan plan;
    std::vector<bool> fixed;
  };

  struct Job {
    std::string label;
    Check check;
    Result result;

    std::vector<Tensor> received() const {
      std::vector<Tensor> all = result.outputs;
      all.insert(all.end(), result.parameters.begin(), result.parameters.end());
      return all;
    }
  };

  // Each array gets an allocation of its exact size, so that a sanitizer sees any stray access.
  static constexpr const char* kDriver = R"(#include <stdio.h>
#include <stdlib.h>
#include <string.h>
{}
static int (*const calls[])(void **) = {{{}}};

static size_t next(void) {{
  uint64_t word = 0;
  if (fread(&word, 8, 1, stdin) != 1) exit(0);
  return (size_t)word;
}}

int main(void) {{
  static void *arrays[4096];
  static size_t kinds[4096], sizes[4096];
  for (;;) {{
    const size_t model = next();
    size_t count = 0;
    for (; (kinds[count] = next()) != '.'; ++count) {{
      sizes[count] = next();
      arrays[count] = memset(malloc(sizes[count] + !sizes[count]), 0x7f, sizes[count]);
      if (kinds[count] == 'i' && fread(arrays[count], 1, sizes[count], stdin) != sizes[count]) return 1;
    }}
    const int64_t status = calls[model](arrays);
    fwrite(&status, 8, 1, stdout);
    for (size_t i = 0; i < count; ++i) {{
      if (kinds[i] == 'o') fwrite(arrays[i], 1, sizes[i], stdout);
      free(arrays[i]);
    }}
  }}
}}
)";

  // It spoils the work memory first, since no run may rely on what that holds, and copies the parameters out
  // afterwards.
  std::string caller(const std::string& name, std::size_t arguments) const {
    std::string list, copies;
    for (std::size_t i = 0; i < arguments; ++i) list += fmt::format(", a[{}]", i);
    std::istringstream lines(contents(*this / (name + ".h")));
    for (std::string line; std::getline(lines, line);) {
      const std::size_t start = line.find(" " + name + "_"), end = line.find('[');
      if (start == std::string::npos || end == std::string::npos) continue;
      const std::string array = line.substr(start + 1, end - start - 1);
      if (line.starts_with("extern ")) copies += fmt::format("memcpy(a[{1}], {0}, sizeof {0});\n", array, arguments++);
    }
    return fmt::format(R"(#include "{0}.c"
static int call_{0}(void **a) {{
  {0}_work *work = memset(malloc(sizeof *work), 0x7f, sizeof *work);
  const int status = (int){0}_run_with(work{1});
  free(work);
  {2}return status;
}}
)",
                       name, list, copies);
  }

  void send(std::uint64_t word) { requests_.append(reinterpret_cast<const char*>(&word), sizeof(word)); }

  std::vector<Model> models_;
  std::vector<Job> jobs_;
  std::string callers_, table_, requests_;
};

}  // namespace spool::testing
