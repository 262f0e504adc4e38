#include "exercise.hpp"

#include <cmath>
#include <spool/graph_gradients.hpp>
#include <spool/io.hpp>
#include <spool/plan.hpp>

#include "bind/routine.hpp"
#include "core/builtins.hpp"
#include "dispatch/interpreter.hpp"
#include "graph/graph_data.hpp"
#include "targets.hpp"

namespace spool::fuzz {
namespace {

using detail::text;
using Tensors = std::vector<Tensor>;

struct TooMuchWork {};

// Runs operators as usual, but gives up on a graph that asks for much work, and notes large or non-finite floats.
class Meter final : public detail::Interpreter {
 public:
  Meter() { activate(); }

  bool is_tame() const { return is_tame_; }

  void process(const detail::Call& call, Var* outputs) override {
    charge(kPerCall);
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (!call.op.execution.view && !call.op.shape_only.has(i)) inspect(call[i]);
      if (call.op.control_flow == detail::ControlFlow::loop && call.rank(i) > 0) charge(call.shape(i)[0]);
    }
    if (call.op.control_flow == detail::ControlFlow::loop && call.has("length")) charge(call.integer("length"));
    if (call.attrs.find("max_steps")) charge(call.integer("max_steps"));
    detail::run(call, outputs);
    if (!call.op.execution.view)
      std::for_each(outputs, outputs + call.outputs, [&](const Var& output) { inspect(output); });
  }

  void inspect(const Var& value) {
    const Tensor& tensor = detail::tensor_of(value);
    charge(tensor.size());
    if (!is_tame_ || !is_float(tensor.dtype())) return;
    for (const double x : tensor.to_vector()) is_tame_ = is_tame_ && std::abs(x) < 100;
  }

 private:
  static constexpr std::int64_t kPerCall = 100;

  void charge(std::int64_t elements) {
    if (elements > budget_) throw TooMuchWork();
    budget_ -= std::max<std::int64_t>(elements, 0);
  }

  std::int64_t budget_ = 50'000;
  bool is_tame_ = true;
};

// A size's name decides its value, so that a mutation can change it.
std::int64_t size_for(const Size& size) {
  constexpr std::int64_t kSizes[] = {0, 1, 2, 3, 4, 5, 17, 33};
  return size.is_fixed() ? size.fixed() : kSizes[static_cast<unsigned char>(size.name().back()) % std::size(kSizes)];
}

Tensors inputs_for(const Graph& graph) {
  Tensors inputs;
  Random random;
  for (const Port& port : graph.inputs()) {
    Shape shape;
    for (const Size& size : port.shape) shape.push_back(size_for(size));
    Tensor values = zeros(shape, float64);
    for (double& x : values.edit<double>())
      x = is_float(port.dtype) ? static_cast<double>(random() % 32) / 8 - 1.5 : static_cast<double>(random() % 3);
    inputs.push_back(values.cast(port.dtype));
  }
  return inputs;
}

bool is_continuous(const detail::OpDef& op) {
  using detail::Combiner;
  const Combiner combiner = op.structure.combiner;
  return op.is_control_flow() || op.structure.kind == detail::Structure::placement || combiner == Combiner::sum ||
         combiner == Combiner::mean || combiner == Combiner::max || combiner == Combiner::min ||
         detail::is_builtin<"Abs", "Add", "AveragePool", "ChainMul", "Conv", "Cos", "Cube", "Einsum", "Exp", "Max",
                            "MaxPool", "Min", "Mul", "Neg", "Relu", "Sigmoid", "Sin", "Softmax", "Square", "Sub",
                            "Tanh", "Where">(op);
}

// Whether rounding in another order can change the results only a little. A comparison or a quotient of computed
// floats can turn one bit into any difference.
bool is_well_conditioned(const detail::GraphData& graph, bool inputs_are_exact = true) {
  std::vector<bool> rounded(graph.values.size());
  for (const detail::ValueId input : graph.inputs) rounded[input] = !inputs_are_exact;
  for (const detail::Node& node : graph.nodes) {
    const bool moves = node.op->execution.view || !node.op->structure.moved.empty();
    bool reads_rounded = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const detail::ValueId input = node.inputs[i];
      reads_rounded |= rounded[input] && is_float(graph.type(input).dtype()) && !node.op->shape_only.has(i);
    }
    if (reads_rounded && !moves && !is_continuous(*node.op)) return false;
    for (const detail::Attr& attr : node.attrs.items()) {
      const auto* body = std::get_if<detail::Subgraph>(&attr.value);
      if (body && !is_well_conditioned(**body, false)) return false;
    }
    std::fill_n(rounded.begin() + node.first_output, node.outputs, reads_rounded || !moves);
  }
  return true;
}

void check_types(const std::vector<Port>& promised, const Vars& results, std::string_view by) {
  for (std::size_t j = 0; j < promised.size(); ++j) {
    const Port& port = promised[j];
    const Shape& shape = results[j].shape();
    const auto fits = [](const Size& size, std::int64_t actual) {
      return size.name() == "?" || size_for(size) == actual;
    };
    if (port.dtype == results[j].dtype() &&
        std::equal(port.shape.begin(), port.shape.end(), shape.begin(), shape.end(), fits))
      continue;
    throw Finding(
        text("{} makes \"{}\" {}, but it is {}{}", by, port.name, detail::describe(port), results[j].dtype(), shape));
  }
}

bool agree(const Tensor& a, const Tensor& b) {
  if (!is_float(a.dtype())) return a.to_vector<std::int64_t>() == b.to_vector<std::int64_t>();
  const std::vector<double> xs = a.to_vector(), ys = b.to_vector();
  return std::equal(xs.begin(), xs.end(), ys.begin(), [](double x, double y) { return std::abs(x - y) < 0.05; });
}

struct EagerRun {
  /// Empty if the run was refused.
  std::optional<Vars> results;
  bool is_repeatable = false;
};

EagerRun run_eagerly(const Graph& graph, const Tensors& inputs) try {
  Meter meter;
  const Vars results = graph(Vars(inputs.begin(), inputs.end()));
  check_types(graph.outputs(), results, "inference");
  for (const Var& result : results) meter.inspect(result);
  return {results, meter.is_tame() && is_well_conditioned(detail::data_of(graph))};
} catch (const Error&) {
  return {};
}

// A plan may refuse what runs eagerly, such as shapes that data decides, and may skip a node that fails eagerly.
void check_plan(const Graph& graph, const Tensors& inputs, const EagerRun& eager, bool is_native) try {
  set_native_code(is_native);
  const detail::Scoped poisoned(detail::poison_dead_memory, true);
  const Plan plan = compile_for(graph, inputs);
  if (eager.results) check_types(plan.outputs(), *eager.results, "the plan");
  Workspace workspace(plan);
  Tensors outputs = plan.make_outputs();
  const Status status = plan.run(workspace, inputs, outputs);
  if (!eager.is_repeatable) return;
  if (!status.ok()) throw Finding("only the plan fails: " + status.message());
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    const Tensor expected = (*eager.results)[j].value();
    if (!agree(outputs[j], expected))
      throw Finding(text("output {} is {} in the {} plan, but {} eagerly", j, to_string(outputs[j]),
                         is_native ? "native" : "interpreted", to_string(expected)));
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

// Whether it ran.
bool check_runs(const Graph& graph, const Tensors& inputs) {
  // A run may update parameters, so each has its own.
  const Graph interpreted = check_round_trip(graph), native = check_round_trip(graph);
  const EagerRun eager = run_eagerly(graph, inputs);
  check_plan(interpreted, inputs, eager, false);
  check_plan(native, inputs, eager, true);
  return eager.results.has_value();
}

void check_gradients(const Graph& graph, const Tensors& inputs) {
  std::vector<std::string> wrt;
  for (const Port& port : graph.inputs()) {
    if (is_float(port.dtype)) wrt.push_back(port.name);
  }
  for (const auto& parameter : graph.parameters()) {
    if (is_float(parameter.second.dtype())) wrt.push_back(parameter.first);
  }
  const std::vector<Port> outputs = graph.outputs();
  const auto of = std::find_if(outputs.rbegin(), outputs.rend(), [](const Port& port) { return is_float(port.dtype); });
  if (wrt.empty() || of == outputs.rend()) return;
  const Graph gradients = with_gradients(graph, of->name, wrt);
  if (!check_runs(gradients, inputs)) return;
  Vars taped;
  for (const auto& named : eager_gradients(graph, {inputs.begin(), inputs.end()}, of->name, wrt))
    taped.push_back(named.second);
  // Updates may have changed what decides a shape.
  if (graph.parameters().empty()) check_types(gradients.outputs(), taped, "the gradient graph");
}

}  // namespace

Graph check_round_trip(const Graph& graph) try {
  const std::string json = to_json(graph);
  Graph copy = from_json(json);
  if (to_json(copy) != json) throw Finding("this changes when it is loaded and saved:\n" + json);
  return copy;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  const std::string message = error.what();
  if (message.find("set_file_limits") != std::string::npos || message.find("out of memory") != std::string::npos) throw;
  throw Finding("a graph does not survive saving: " + message);
}

void check_inference(const Graph& graph) try {
  run_eagerly(graph, inputs_for(graph));
} catch (const TooMuchWork&) {  // NOLINT(bugprone-empty-catch)
}

void check_everything(const Graph& graph) try {
  const Tensors inputs = inputs_for(graph);
  if (check_runs(graph, inputs)) check_gradients(graph, inputs);
} catch (const TooMuchWork&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace spool::fuzz
