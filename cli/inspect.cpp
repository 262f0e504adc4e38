// spool show and spool ops.
#include <spool/io.hpp>
#include <spool/onnx.hpp>
#include <spool/plan.hpp>

#include "command.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

constexpr Option kDot{"--dot", "", "Print the graph for Graphviz"};
constexpr Option kPlan{"--plan", "", "Print the compiled steps and their memory"};
constexpr Option kIr{"--ir", "",
                     "With --plan, also print the instructions of scalar code, and the steps of loops and branches"};
constexpr Option kMarkdown{"--markdown", "", "Print the operator reference"};
constexpr Option kOnnx{"--onnx", "", "Print the operators that ONNX import and export support"};

void show(const CommandLine& line) {
  const GraphFiles files(line);
  const auto sizes = sizes_in(line, files);
  if (!line.has(kPlan) && !(sizes.empty() && files.inputs.empty())) throw UsageError("sizes and inputs need --plan");
  if (!line.has(kPlan) && line.has(kIr)) throw UsageError("--ir needs --plan");
  start_threads(line);
  const Graph graph = read_graph(files.graph);
  if (!line.has(kPlan)) return print(line.has(kDot) ? to_dot(graph) : summary(graph));
  const Plan plan = files.inputs.empty() ? compile(graph, sizes) : compile_for(graph, load_inputs(graph, files.inputs));
  print(plan.describe(line.has(kIr) ? Plan::Detail::ir : Plan::Detail::steps));
}

void ops(const CommandLine& line) {
  for (const Option& page : {kMarkdown, kOnnx}) {
    if (line.has(page) && !line.operands().empty())
      throw UsageError(std::string(page.name) + " takes no operator's name");
  }
  if (line.has(kOnnx)) return print(onnx_operators_markdown());
  print(line.has(kMarkdown) ? operators_markdown() : operators_json(line.operands()));
}

}  // namespace

Command show_command() {
  return {.name = "show",
          .operands = kGraphOperands,
          .help = "Print a graph's shapes and parameter counts, its picture or its plan",
          .options = {kDot, kPlan, kIr, kSizes, kInputs, kThreads},
          .run = show,
          .excludes = {{kPlan, kDot}}};
}

Command ops_command() {
  return {.name = "ops",
          .operands = "[OPERATOR ...]",
          .help = "Print the operators' schemas",
          .options = {kMarkdown, kOnnx},
          .run = ops,
          .excludes = {{kMarkdown, kOnnx}}};
}

}  // namespace spool::cli
