#include "passes/specialize.hpp"

#include <deque>
#include <numeric>
#include <spool/plan.hpp>

#include "control/subgraphs.hpp"
#include "core/shapes.hpp"
#include "dispatch/inference.hpp"
#include "graph/marks.hpp"
#include "graph/replay.hpp"
#include "graph/tracer.hpp"
#include "passes/constants.hpp"
#include "runtime/hash_index.hpp"

namespace spool::detail {
namespace {

struct Expression {
  const OpDef* op;
  Attrs attrs;
  SmallVector<ValueId, 4> inputs;
  std::size_t outputs;

  friend bool operator==(const Expression&, const Expression&) = default;
};

std::size_t hash_of(const Expression& expression) {
  const std::size_t hash = std::hash<const OpDef*>()(expression.op) + hash_of(expression.attrs);
  return std::accumulate(expression.inputs.begin(), expression.inputs.end(), hash, mix_hash);
}

// Applies the body of a Scan that has exactly one step. Returns false for any other call.
bool apply_single_step(const Call& call, Var* outputs) {
  if (call.op.control_flow != ControlFlow::loop) return false;
  const ScanParts parts(call);
  if (parts.length != 1) return false;
  Vars arguments = call.from(0);
  for (std::size_t i = parts.states; i < parts.states + parts.sequences; ++i) arguments[i] = squeeze(call[i], {0});
  const Vars results = Replay(*call.graph("body"))(arguments);
  for (std::size_t j = 0; j < call.outputs; ++j) {
    if (j < parts.states && dims(results[j]) != call.shape(j)) refuse_varying_shapes(call);
    outputs[j] = j < parts.states ? results[j] : unsqueeze(results[j], {0});
  }
  return true;
}

// Stands over a tracer. Constants stay concrete Vars, so they are known by having elements.
class Simplifier final : public Interpreter {
 public:
  explicit Simplifier(Tracer& tracer) : tracer_(tracer) { activate(); }

  void process(const Call& call, Var* outputs) override {
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (call.op.shape_values.has(i) && !is_constant(call[i])) {
        throw NotCompilable(
            text("{}: input {} decides a shape, but is not known when compiling", describe_place(call.op), i));
      }
    }
    if (call.op.runs_lowered(call)) return apply_lowered(call, outputs);
    if (fold(call, outputs) || apply_settled_branch(call, outputs) || apply_single_step(call, outputs)) return;
    if (&call.op == &builtin<"Pow">() && multiply_out(call, *outputs)) return;
    if (call.op.execution.view && is_identity(call)) {
      *outputs = call[0];
      return;
    }
    record(call, outputs);
  }

 private:
  static bool is_constant(const Var& var) { return !is_abstract(tensor_of(var)); }

  static bool is_identity(const Call& call) {
    check_types(call);
    if (call.op.infer(call)[0].shape != call.shape()) return false;
    const std::optional<Layout> layout = call.op.execution.view(call, call.shape());
    return layout && layout->offset == 0 && is_contiguous(call.shape(), layout->strides) &&
           header(tensor_of(call[0])).contiguous;
  }

  static bool apply_settled_branch(const Call& call, Var* outputs) {
    const auto branch = call.op.control_flow == ControlFlow::branch ? settled_branch(call) : std::nullopt;
    if (!branch) return false;
    for (Var& result : Replay (*call.graph(*branch))(call.inputs.subspan(1))) *outputs++ = std::move(result);
    return true;
  }

  // Pow goes through the C library, an element at a time. The first power arises in the gradient of the second.
  static bool multiply_out(const Call& power, Var& result) {
    if (!is_constant(power[1]) || power.rank(1) != 0) return false;
    check_types(power);
    const double exponent = tensor_of(power[1]).item();
    if (exponent != 1 && exponent != 2 && exponent != 3) return false;
    result = exponent == 1 ? power[0] : exponent == 2 ? op<"Square">({power[0]}) : op<"Cube">({power[0]});
    return true;
  }

  static bool fold(const Call& call, Var* outputs) {
    const auto results = [&] {
      check_types(call);
      return call.op.infer(call);
    };
    return fold_constants(call, results, outputs);
  }

  void record(const Call& call, Var* outputs) {
    SmallVector<Var, 3> inputs;
    Expression expression{&call.op, call.attrs, {}, call.outputs};
    for (const Var& input : call.inputs) {
      // A stand-in for an input that only gives its shape lets the real one die.
      const bool shape_only = call.op.shape_only.has(inputs.size());
      inputs.push_back(tracer_.lift(shape_only ? filled(0, input.dtype(), dims(input)) : input));
      expression.inputs.push_back(slot_of(inputs.back()));
    }
    const std::size_t hash = hash_of(expression);
    const auto is_same = [&](std::uint32_t i) { return seen_[i].first == expression; };
    const bool mergeable = !has_effects(call.op, call.attrs);
    const auto earlier = mergeable ? index_.find(hash, is_same) : std::nullopt;
    if (!earlier) {
      const auto outside = suspend();
      SmallVector<Var, 1> made(call.outputs);
      apply({call.op, inputs, call.attrs, call.outputs}, made.data());
      seen_.emplace_back(std::move(expression), std::move(made));
      if (mergeable) index_.add(hash, seen_.size() - 1);
    }
    for (const Var& result : seen_[earlier.value_or(seen_.size() - 1)].second) {
      if (!is_known(dims(result)))
        throw NotCompilable(text("{}: its shape depends on the data", describe_place(call.op)));
      *outputs++ = result;
    }
  }

  Tracer& tracer_;
  /// Each recorded expression, with its results.
  std::deque<std::pair<Expression, SmallVector<Var, 1>>> seen_;
  HashIndex index_;
};

}  // namespace

void refuse_varying_shapes(const Call& call) {
  throw NotCompilable(text("{}: its results' shapes vary", describe_place(call.op)));
}

GraphData as_pure_function(const GraphData& graph) {
  GraphData pure = graph;
  pure.device = {};
  for (const Parameter& parameter : std::exchange(pure.parameters, {})) {
    pure.inputs.push_back(parameter.value);
    if (parameter.update != parameter.value) pure.outputs.push_back(parameter.update);
  }
  return pure;
}

std::vector<bool> shape_deciding_inputs(const GraphData& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<bool> decides(graph.values.size());
  for (std::size_t n = graph.nodes.size(); n-- > 0;) {
    if (!live[n]) continue;
    const Node& node = graph.nodes[n];
    const bool feeds = has_marked_output(node, decides);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.op->shape_values.has(i) || (feeds && !node.op->shape_only.has(i))) decides[node.inputs[i]] = true;
    }
    for (const Attr& attr : node.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      if (!subgraph || !node.op->execution.evaluate) continue;  // One that is only a rule never runs here.
      const std::vector<bool> inner = shape_deciding_inputs(**subgraph);
      // The last inputs correspond. A solver's subgraph may have more of its own than the node.
      for (std::size_t back = 1; back <= std::min(inner.size(), node.inputs.size()); ++back) {
        if (inner[inner.size() - back]) decides[node.inputs[node.inputs.size() - back]] = true;
      }
    }
  }
  std::vector<bool> inputs;
  for (const ValueId input : graph.inputs) inputs.push_back(decides[input]);
  return inputs;
}

GraphData specialize(const GraphData& graph, std::span<const Tensor> inputs) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars values;
  for (const Tensor& input : inputs) {
    const Var declared = tracer.add_input({}, make_abstract(input.dtype(), input.shape()));
    values.push_back(is_abstract(input) ? declared : Var(input));
  }
  {
    const Simplifier simplifier(tracer);
    values = Replay(graph)(values);
  }
  GraphData specialized = tracer.finish(values);
  prune(specialized);
  return specialized;
}

}  // namespace spool::detail
