#include "modes/unmarked.hpp"

#include <cmath>
#include <set>

#include "core/builtins.hpp"
#include "graph/marks.hpp"
#include "modes/retrace.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view kSayTheMode =
    "and does not say what it does in evaluation mode: trace that part under if_training()";

// How far two probabilities may differ if one was rounded to float32.
constexpr double kSinglePrecision = 2e-7;

std::optional<double> scalar_constant(const GraphData& graph, ValueId id) {
  if (!graph.is_constant(id) || graph.type(id).size() != 1) return {};
  return graph.type(id).item();
}

struct RandomMask {
  /// The probability that an element is true.
  double probability;
  ValueId shape;
};

// A comparison of uniform draws with a constant.
std::optional<RandomMask> as_random_mask(const GraphData& graph, const std::vector<const Node*>& producers,
                                         ValueId mask) {
  const Node* comparison = producers[mask];
  if (!comparison) return {};
  const bool less = is_builtin<"Less", "LessOrEqual">(*comparison->op);
  if (!less && !is_builtin<"Greater", "GreaterOrEqual">(*comparison->op)) return {};
  for (const int side : {0, 1}) {
    const Node* draws = producers[comparison->inputs[side]];
    const std::optional<double> bound = scalar_constant(graph, comparison->inputs[1 - side]);
    if (!bound || !draws || !is_builtin<"Random">(*draws->op)) continue;
    if (Call{*draws->op, {}, draws->attrs}.text("distribution") != "uniform") continue;
    const double below = std::clamp(*bound, 0.0, 1.0);
    return RandomMask{less == (side == 0) ? below : 1 - below, draws->inputs[1]};
  }
  return {};
}

// Dropout scales what it keeps by the reciprocal of its share. Taking that out again is exact, unlike multiplying.
MaskedValue without_rescaling(const GraphData& graph, const Node* product, MaskedValue masked) {
  if (!product || !is_builtin<"Mul">(*product->op)) return masked;
  for (const int side : {0, 1}) {
    const std::optional<double> scale = scalar_constant(graph, product->inputs[side]);
    if (scale && (*scale == 0 ? masked.factor == 0 : std::abs(1 / *scale - masked.factor) < kSinglePrecision))
      return {product->inputs[1 - side], 1, masked.shape};
  }
  return masked;
}

void mark_carriers(const GraphData& graph, const Var& parameter, std::vector<bool>& carries);

// The same marks for a body of `node`.
std::vector<bool> carriers_in(const GraphData& body, const Node& node, const Var& parameter,
                              const std::vector<bool>& outer) {
  std::vector<bool> carries(body.values.size());
  const std::size_t first = node.inputs.size() - body.inputs.size();
  for (std::size_t i = 0; i < body.inputs.size(); ++i) carries[body.inputs[i]] = outer[node.inputs[first + i]];
  mark_carriers(body, parameter, carries);
  return carries;
}

// Also marks the values that are computed from marked ones, and have the parameter's type and shape.
void mark_carriers(const GraphData& graph, const Var& parameter, std::vector<bool>& carries) {
  for (const Node& node : graph.nodes) {
    if (std::none_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return carries[id]; })) continue;
    const std::vector<const GraphData*> bodies = bodies_of(node);
    std::vector<bool> computed(node.outputs, bodies.empty());
    for (const GraphData* body : bodies) {
      const std::vector<bool> inner = carriers_in(*body, node, parameter, carries);
      for (std::size_t j = 0; j < node.outputs; ++j) computed[j] = computed[j] || inner[body->outputs[j]];
    }
    for (ValueId j = 0; j < node.outputs; ++j) {
      const Tensor& type = graph.type(node.first_output + j);
      carries[node.first_output + j] =
          computed[j] && type.dtype() == parameter.dtype() && type.shape() == parameter.shape();
    }
  }
}

void add_path(const GraphData& graph, const Var& parameter, const std::vector<bool>& carries,
              std::vector<bool>& reaches, std::vector<const Node*>& path) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!has_marked_output(*node, carries) || !has_marked_output(*node, reaches)) continue;
    path.push_back(&*node);
    for (const GraphData* body : bodies_of(*node)) {
      std::vector<bool> inner(body->values.size());
      for (ValueId j = 0; j < node->outputs; ++j) {
        if (reaches[node->first_output + j]) inner[body->outputs[j]] = true;
      }
      add_path(*body, parameter, carriers_in(*body, *node, parameter, carries), inner, path);
    }
    for (const ValueId id : node->inputs) reaches[id] = reaches[id] || carries[id];
  }
}

}  // namespace

std::map<ValueId, MaskedValue> find_dropout(const GraphData& graph) {
  const std::vector<const Node*> producers = producers_of(graph);
  const auto is_zero = [&](ValueId id) { return scalar_constant(graph, id) == 0.0; };
  // For each mask, the input that each of its readers keeps, or 0 for a reader that is no such Where.
  std::map<ValueId, std::set<int>> kept_inputs;
  for (const Node& node : graph.nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (graph.type(node.inputs[i]).dtype() != boolean || node.op->shape_only.has(i)) continue;
      const bool masks = is_builtin<"Where">(*node.op) && i == 0 && is_float(graph.type(node.first_output).dtype());
      kept_inputs[node.inputs[i]].insert(!masks ? 0 : is_zero(node.inputs[1]) ? 2 : is_zero(node.inputs[2]) ? 1 : 0);
    }
  }

  std::map<ValueId, MaskedValue> found;
  for (const Node& node : graph.nodes) {
    if (!is_builtin<"Where">(*node.op)) continue;
    // A mask with any other use, such as choosing what to predict, is more than dropout.
    const std::set<int>& kept = kept_inputs[node.inputs[0]];
    const std::optional<RandomMask> mask = as_random_mask(graph, producers, node.inputs[0]);
    if (!mask || kept.size() != 1 || kept.contains(0)) continue;
    const ValueId value = node.inputs[*kept.begin()];
    const double share = kept.contains(1) ? mask->probability : 1 - mask->probability;
    found.emplace(node.first_output, without_rescaling(graph, producers[value], {value, share, mask->shape}));
  }
  return found;
}

std::map<ValueId, ScaledMask> find_scaled_masks(const GraphData& graph) {
  const std::vector<const Node*> producers = producers_of(graph);
  std::map<ValueId, ScaledMask> found;
  for (const Node& node : graph.nodes) {
    if (!is_builtin<"Div">(*node.op) || graph.type(node.inputs[0]).shape() != graph.type(node.first_output).shape())
      continue;
    const Node* cast = producers[node.inputs[0]];
    if (!cast || !is_builtin<"Cast">(*cast->op) || !is_float(graph.type(node.first_output).dtype())) continue;
    const std::optional<RandomMask> mask = as_random_mask(graph, producers, cast->inputs[0]);
    const std::optional<double> divisor = scalar_constant(graph, node.inputs[1]);
    if (mask && divisor && std::abs(*divisor - mask->probability) < kSinglePrecision)
      found.emplace(node.first_output, ScaledMask{mask->probability, mask->shape});
  }
  return found;
}

std::vector<const GraphData*> bodies_of(const Node& node) {
  const Call call{*node.op, {}, node.attrs};
  switch (node.op->control_flow) {
    case ControlFlow::none:
    case ControlFlow::solver: return {};
    case ControlFlow::branch: return {call.graph("then_branch").get(), call.graph("else_branch").get()};
    default: return {call.graph("body").get()};
  }
}

std::vector<const Node*> update_path(const GraphData& graph, const Parameter& parameter) {
  std::vector<bool> carries(graph.values.size()), reaches(graph.values.size());
  carries[parameter.value] = reaches[parameter.update] = true;
  mark_carriers(graph, parameter.var, carries);
  std::vector<const Node*> path;
  add_path(graph, parameter.var, carries, reaches, path);
  return path;
}

void require_no_training_behaviour(const GraphData& graph) {
  const std::size_t count = graph.values.size();
  std::vector<bool> needed(count), from_data(count), kept(count);
  for (const ValueId id : graph.outputs) needed[id] = true;
  mark_sources(graph, needed);
  for (const ValueId id : graph.inputs) from_data[id] = true;
  std::vector<bool> changing = from_data;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.update == parameter.value) continue;
    changing[parameter.value] = true;
    kept[parameter.update] = is_float(parameter.var.dtype());
  }
  mark_readers(graph, from_data);
  mark_readers(graph, changing);
  mark_sources(graph, kept);

  // Marks the batch statistics that updates store, and the values without a batch axis that are computed from them.
  std::vector<bool> statistic(count);
  for (const Node& node : graph.nodes) {
    const auto is_key = [&](ValueId id) { return changing[id] && graph.type(id).dtype() == int64; };
    const bool is_needed = has_marked_output(node, needed);
    if (is_needed && std::any_of(node.inputs.begin(), node.inputs.end(), is_key) &&
        any_node(node, [](const Node& inner) { return is_builtin<"Random">(*inner.op); })) {
      fail("the graph draws random numbers for \"{}\", {}", graph.values[node.first_output].name, kSayTheMode);
    }
    const bool reads = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return statistic[id]; });
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
      const bool has_rows = !is_known(graph.type(id).shape());
      if (reads && has_rows && needed[id]) {
        fail("the graph computes \"{}\" from statistics of the batch that it also keeps, {}", graph.values[id].name,
             kSayTheMode);
      }
      statistic[id] = !has_rows && (reads || (kept[id] && from_data[id]));
    }
  }
}

}  // namespace spool::detail
