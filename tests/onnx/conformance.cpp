// Runs the node cases of the onnx package. A case is a folder with model.onnx and folders of inputs and outputs.
#include <fmt/format.h>

#include <cmath>
#include <cstdio>
#include <iterator>
#include <set>
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/plan.hpp>
#include <sstream>

#include "files/files.hpp"
#include "json/document.hpp"
#include "proto/tensors.hpp"
#include "tensor/dims.hpp"

namespace {

using namespace spool;
using detail::fail;
using detail::within;
namespace fs = std::filesystem;

using Tensors = std::vector<Tensor>;

constexpr const char* kUsage = "usage: onnx_conformance NODE_FOLDER [NAME_PART...] [--expect FILE]\n";

// The suite's own.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;

std::set<fs::path> folders_in(const fs::path& parent) {
  std::set<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    if (entry.is_directory()) folders.insert(entry.path());
  }
  return folders;
}

Tensors read_tensors(const fs::path& folder, std::string_view stem) {
  Tensors tensors;
  detail::onnx::ExternalFiles none;
  for (fs::path path; fs::exists(path = folder / fmt::format("{}_{}.pb", stem, tensors.size()));)
    tensors.push_back(detail::onnx::read_tensor(detail::onnx::decode_tensor(detail::read_file(path)), none));
  return tensors;
}

bool agrees(double got, double expected) {
  if (!std::isfinite(expected)) return got == expected || (std::isnan(got) && std::isnan(expected));
  return std::abs(got - expected) <= kAbsoluteTolerance + kRelativeTolerance * std::abs(expected);
}

bool agrees(std::int64_t got, std::int64_t expected) { return got == expected; }

template <class Number>
void compare_elements(const Tensor& got, const Tensor& expected) {
  const std::vector<Number> ours = got.to_vector<Number>(), theirs = expected.to_vector<Number>();
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (!agrees(ours[i], theirs[i])) fail("element {} is {}, not {}", i, ours[i], theirs[i]);
  }
}

enum class Compared { values, shapes };

void compare(const Tensor& got, const Tensor& expected, Compared compared) {
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) {
    fail("it is {}, not {}", detail::describe(got.dtype(), got.shape()),
         detail::describe(expected.dtype(), expected.shape()));
  }
  if (compared == Compared::shapes) return;
  is_float(got.dtype()) ? compare_elements<double>(got, expected) : compare_elements<std::int64_t>(got, expected);
}

Tensors run_eagerly(const Graph& graph, const Tensors& inputs) {
  Tensors outputs;
  for (const Var& output : graph(Vars(inputs.begin(), inputs.end()))) outputs.push_back(output.value());
  return outputs;
}

// As in the spool program, a graph whose shapes depend on its data runs eagerly.
Tensors run_compiled(const Graph& graph, const Tensors& inputs) {
  try {
    const Plan plan = compile_for(graph, inputs);
    Workspace workspace(plan);
    Tensors outputs = plan.make_outputs();
    if (const Status status = plan.run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
    return outputs;
  } catch (const NotCompilable&) {
    return run_eagerly(graph, inputs);
  }
}

Tensors run_reloaded(const Graph& graph, const Tensors& inputs) {
  return run_eagerly(from_json(to_json(graph)), inputs);
}

void check_data_set(const Graph& graph, const fs::path& folder, Compared compared) {
  const Tensors inputs = read_tensors(folder, "input"), expected = read_tensors(folder, "output");
  const auto check = [&](std::string_view way, Tensors (*run)(const Graph&, const Tensors&)) {
    const Tensors got = within(way, [&] { return run(graph, inputs); });
    if (got.size() != expected.size()) fail("{}: there are {} outputs, not {}", way, got.size(), expected.size());
    for (std::size_t j = 0; j < got.size(); ++j)
      within(fmt::format("{}: output {}", way, j), [&] { compare(got[j], expected[j], compared); });
  };
  check("eager", run_eagerly);
  check("plan", run_compiled);
  check("reloaded", run_reloaded);
}

struct Verdict {
  std::string word;
  std::string reason = {};
};

std::string one_line(std::string message) {
  constexpr std::string_view kHeading = "cannot import the model:\n  ", kBreak = "\n  ";
  if (message.starts_with(kHeading)) message.erase(0, kHeading.size());
  for (std::size_t at = 0; (at = message.find(kBreak, at)) != std::string::npos;)
    message.replace(at, kBreak.size(), "; ");
  return message;
}

Verdict judge(const fs::path& folder) {
  try {
    const std::string bytes = detail::read_file(folder / "model.onnx");
    std::optional<Graph> graph;
    try {
      graph = from_onnx(bytes);
    } catch (const Error& refusal) {
      return {"refused", one_line(refusal.what())};
    }
    const std::set<fs::path> data_sets = folders_in(folder);
    if (data_sets.empty()) fail("the case has no data");
    for (const fs::path& data_set : data_sets) {
      try {
        check_data_set(*graph, data_set, Compared::values);
      } catch (const Error&) {
        // The case holds the numbers that NumPy drew, and the specification fixes no generator.
        if (!graph->parameters().contains("spool.key.0")) throw;
        check_data_set(*graph, data_set, Compared::shapes);
        return {"random"};
      }
    }
    return {"passed"};
  } catch (const std::exception& error) {
    return {"WRONG", error.what()};
  }
}

struct Request {
  fs::path suite;
  std::vector<std::string> parts;
  std::optional<std::set<std::string>> expected;

  bool selects(const std::string& name) const {
    return parts.empty() || std::any_of(parts.begin(), parts.end(),
                                        [&](const std::string& part) { return name.find(part) != std::string::npos; });
  }
};

Request parse(const std::vector<std::string>& words) {
  Request request;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--expect" && i + 1 < words.size()) {
      std::istringstream names(detail::read_file(words[++i]));
      request.expected.emplace(std::istream_iterator<std::string>(names), std::istream_iterator<std::string>());
    } else if (words[i].starts_with('-')) {
      return {};
    } else if (request.suite.empty()) {
      request.suite = words[i];
    } else {
      request.parts.push_back(words[i]);
    }
  }
  return request;
}

// Gives the names of the cases that pass, and the number that are wrong.
std::pair<std::set<std::string>, int> run_cases(const Request& request) {
  std::set<std::string> passed;
  std::map<std::string, int> tally;
  for (const fs::path& folder : folders_in(request.suite)) {
    const std::string name = folder.filename().string();
    if (!request.selects(name)) continue;
    // The name goes out first, so that a crash shows where it was.
    fmt::print("{} ", name);
    std::fflush(stdout);
    const Verdict verdict = judge(folder);
    fmt::print("{}{}{}\n", verdict.word, verdict.reason.empty() ? "" : ": ", verdict.reason);
    ++tally[verdict.word];
    if (verdict.word == "passed") passed.insert(name);
  }
  if (tally.empty()) fail("{} holds no such case", request.suite.string());
  fmt::print("{} pass, {} draw other random numbers, {} are refused and {} are wrong\n", tally["passed"],
             tally["random"], tally["refused"], tally["WRONG"]);
  std::fflush(stdout);
  return {passed, tally["WRONG"]};
}

int count_surprises(const Request& request, const std::set<std::string>& passed) {
  if (!request.expected) return 0;
  int count = 0;
  const auto complain = [&](const std::string& name, std::string_view complaint) {
    fmt::print(stderr, "{} {}\n", name, complaint);
    ++count;
  };
  for (const std::string& name : *request.expected) {
    if (request.selects(name) && !passed.contains(name)) complain(name, "is listed, but does not pass");
  }
  for (const std::string& name : passed) {
    if (!request.expected->contains(name)) complain(name, "passes, but is not listed");
  }
  return count;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Request request = parse({argv + 1, argv + argc});
    if (request.suite.empty()) {
      std::fputs(kUsage, stderr);
      return 2;
    }
    const auto [passed, wrong] = run_cases(request);
    return wrong + count_surprises(request, passed) == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "onnx_conformance: %s\n", error.what());
    return 1;
  }
}
