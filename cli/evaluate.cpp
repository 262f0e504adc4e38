// spool run and spool grad.
#include <optional>
#include <spool/data.hpp>
#include <spool/finite_check.hpp>
#include <spool/graph_gradients.hpp>
#include <spool/io.hpp>
#include <spool/plan.hpp>

#include "command.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

constexpr Option kCheckFinite{"--check-finite", "", "Stop at the first NaN or infinity, and name its node (eager)"};
constexpr Option kOf{"--of", "Y", "The value to differentiate (default: the only output)"};
constexpr Option kWrt{"--wrt", "A,B", "Inputs or parameters (default: the parameters)"};
constexpr Option kResultFile{"-o", "OUT.npz", "Save the outputs as .npz or .safetensors, and print nothing"};
constexpr Option kGradientGraph{"-o", "OUT.json", "Write the gradient as a graph, and run nothing"};

bool is_eager(const CommandLine& line) { return line.has(kEager) || line.has(kCheckFinite); }

std::vector<Tensor> run_eagerly(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  for (const Var& output : graph(Vars(inputs.begin(), inputs.end()))) outputs.push_back(output.value());
  return outputs;
}

std::vector<Tensor> run_compiled(const Graph& graph, const std::vector<Tensor>& inputs) {
  try {
    const Plan plan = compile_for(graph, inputs, ParameterValues::fixed);
    Workspace workspace(plan);
    std::vector<Tensor> outputs = plan.make_outputs();
    if (const Status status = plan.run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
    return outputs;
  } catch (const NotCompilable& reason) {
    report(std::string("going operator by operator, because the graph cannot be compiled: ") + reason.what());
    return run_eagerly(graph, inputs);
  }
}

void print_outputs(const Graph& graph, const std::vector<Tensor>& outputs) {
  NamedResults results;
  for (const Port& port : graph.outputs()) results.emplace_back(port.name, outputs[results.size()]);
  write_results(results, print);
}

void run(const CommandLine& line) {
  const GraphFiles files(line);
  start_threads(line);
  const Device device = start_device(line);
  const Graph graph = placed(in_chosen_mode(read_graph_to_run(files.graph, device), line), device);
  const std::vector<Tensor> inputs = placed(load_inputs(graph, files.inputs), device);
  std::optional<FiniteCheck> check;
  if (line.has(kCheckFinite)) check.emplace();
  const std::vector<Tensor> outputs = is_eager(line) ? run_eagerly(graph, inputs) : run_compiled(graph, inputs);
  if (!line.has(kResultFile)) return print_outputs(graph, outputs);
  NamedTensors results;
  for (std::size_t j = 0; j < outputs.size(); ++j) results[graph.outputs()[j].name] = outputs[j];
  save_tensors(results, line.path(kResultFile));
}

void grad(const CommandLine& line) {
  const GraphFiles files(line);
  const std::string of = line.value(kOf);
  const std::vector<std::string> wrt = line.items(kWrt);
  const std::filesystem::path saved = line.path(kGradientGraph);
  start_threads(line);
  const Device device = start_device(line);
  // A gradient graph keeps both modes.
  const Graph given = read_graph(files.graph);
  const Graph graph = saved.empty() || line.has(kTrainingMode) ? in_chosen_mode(given, line) : given;
  if (!saved.empty()) {
    if (!files.inputs.empty()) report("the input values are not used: -o writes a graph, and runs nothing");
    return write_graph(with_gradients(graph, of, wrt), saved, {.single_file = line.has(kSingleFile)});
  }

  const std::vector<Tensor> inputs = placed(load_inputs(graph, files.inputs), device);
  if (!is_eager(line)) {
    const Graph gradient = placed(with_gradients(graph, of, wrt), device);
    return print_outputs(gradient, run_compiled(gradient, inputs));
  }
  std::optional<FiniteCheck> check;
  if (line.has(kCheckFinite)) check.emplace();
  NamedResults results;
  for (const auto& [name, value] :
       eager_gradients(placed(graph, device), Vars(inputs.begin(), inputs.end()), of, wrt)) {
    results.emplace_back(name, value.value());
  }
  write_results(results, print);
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .operands = kGraphOperands,
          .help = "Print a graph's outputs",
          .options = {kInputs, kResultFile, kTrainingMode, kEager, kCheckFinite, kThreads, kDevice, kTf32},
          .run = run};
}

Command grad_command() {
  return {.name = "grad",
          .operands = kGraphOperands,
          .help = "Print a value and its gradients, or save them as a graph",
          .options = {kOf, kWrt, kInputs, kTrainingMode, kGradientGraph, kSingleFile, kEager, kCheckFinite, kThreads,
                      kDevice, kTf32},
          .run = grad,
          .needs = {{kSingleFile, kGradientGraph}},
          .excludes = {{kGradientGraph, kCheckFinite}}};
}

}  // namespace spool::cli
