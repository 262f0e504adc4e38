#include "modes/modes.hpp"

#include <set>
#include <spool/modes.hpp>

#include "core/builtins.hpp"
#include "graph/marks.hpp"
#include "graph/tracer.hpp"
#include "modes/retrace.hpp"
#include "modes/unmarked.hpp"

namespace spool {
namespace detail {
namespace {

bool uses_batch_statistics(const Node& node) {
  return is_builtin<"BatchNormalization">(*node.op) && Call{*node.op, {}, node.attrs}.flag("training_mode");
}

// Decides the mode of each node in one graph. A subgraph gets a chooser of its own.
class ModeChooser {
 public:
  ModeChooser(const GraphData& graph, bool evaluates, Unmarked unmarked)
      : graph_(graph), evaluates_(evaluates), unmarked_(unmarked) {
    if (unmarked == Unmarked::switch_off) dropout_ = find_dropout(graph);
  }

  void evaluate(const std::vector<const Node*>& nodes) { evaluated_->insert(nodes.begin(), nodes.end()); }

  GraphData rewritten() const { return retrace(graph_, std::cref(*this)); }

  Vars operator()(const Node& node, const Call& call, const Vars& values) const {
    if (is_mode_choice(node)) {
      const bool evaluates = evaluates_ || evaluated_->contains(&node);
      const GraphData& branch = *call.graph(evaluates ? "evaluation" : "training");
      // A branch states its mode explicitly, so any dropout inside it is intended and stays.
      return values_at(apply_nodes(branch, call.inputs, ModeChooser(branch, evaluates, Unmarked::keep)),
                       branch.outputs);
    }
    if (evaluated_->contains(&node) && uses_batch_statistics(node))
      return {call.op(call.inputs, {{"epsilon", call.number("epsilon")}}), call[3], call[4]};
    if (const auto found = dropout_.find(node.first_output); found != dropout_.end()) {
      const auto& [value, factor, shape] = found->second;
      const Var expected = factor == 1 ? values[value] : values[value] * factor;
      const bool broadcasts = graph_.type(value).shape() != graph_.type(node.first_output).shape();
      return {broadcasts ? expand(expected, values[shape]) : expected};
    }
    Attrs attrs = call.attrs;
    for (const Attr& attr : call.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      if (!subgraph) continue;
      ModeChooser inner(**subgraph, evaluates_, unmarked_);
      inner.evaluated_ = evaluated_;
      attrs = attrs.with(attr.name, std::make_shared<const GraphData>(inner.rewritten()));
    }
    return call.op.apply_all(call.inputs, attrs, call.outputs);
  }

 private:
  const GraphData& graph_;
  bool evaluates_;
  Unmarked unmarked_;
  /// Shared with the choosers of subgraphs.
  std::shared_ptr<std::set<const Node*>> evaluated_ = std::make_shared<std::set<const Node*>>();
  std::map<ValueId, MaskedValue> dropout_;
};

// The earliest value that `id` is a copy of. A copy may pass through loops, branches and checkpoints.
ValueId original_of(const GraphData& graph, const std::vector<const Node*>& producers, ValueId id) {
  while (const Node* node = producers[id]) {
    std::set<std::size_t> inputs;
    if (node->op->structure.kind == Structure::identity) inputs.insert(0);
    const std::size_t output = id - node->first_output;
    for (const GraphData* inner : bodies_of(*node)) {
      const ValueId original = original_of(*inner, producers_of(*inner), inner->outputs[output]);
      const std::size_t input = std::find(inner->inputs.begin(), inner->inputs.end(), original) - inner->inputs.begin();
      const bool is_loop =
          node->op->control_flow == ControlFlow::loop || node->op->control_flow == ControlFlow::while_loop;
      if (input == inner->inputs.size() ||
          (is_loop && (input != output || graph.type(node->inputs[input]).shape() != inner->type(original).shape() ||
                       graph.type(id).shape() != inner->type(original).shape())))
        return id;
      inputs.insert(node->inputs.size() - inner->inputs.size() + input);
    }
    std::set<ValueId> sources;
    for (const std::size_t input : inputs) sources.insert(node->inputs[input]);
    if (sources.size() != 1) break;
    id = *sources.begin();
  }
  return id;
}

// Drops the updates that change nothing, and the state that no output depends on, such as dropout's keys. `before` is
// the graph that this one was retraced from.
void drop_idle_state(GraphData& graph, const GraphData& before) {
  const std::vector<const Node*> producers = producers_of(graph);
  std::set<const ParameterCell*> state;
  for (const Parameter& parameter : before.parameters) {
    if (parameter.update != parameter.value) state.insert(cell_of(parameter.var));
  }
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  for (Parameter& parameter : graph.parameters) {
    if (original_of(graph, producers, parameter.update) == parameter.value) parameter.update = parameter.value;
  }
  // State that is needed may depend on further state.
  for (bool grew = true; grew;) {
    mark_sources(graph, needed);
    grew = false;
    for (const Parameter& parameter : graph.parameters) {
      if (needed[parameter.value] && !needed[parameter.update]) needed[parameter.update] = grew = true;
    }
  }
  std::erase_if(graph.parameters, [&](const Parameter& parameter) {
    return state.contains(cell_of(parameter.var)) && !needed[parameter.value];
  });
  prune(graph);
}

}  // namespace

GraphData in_training(const GraphData& graph, const std::vector<ValueId>& held) {
  if (held.empty() && !any_node(graph, is_mode_choice)) return graph;
  GraphData source = graph;
  ModeChooser chooser(source, /*evaluates=*/false, Unmarked::keep);
  for (Parameter& parameter : source.parameters) {
    if (std::find(held.begin(), held.end(), parameter.value) == held.end()) continue;
    chooser.evaluate(update_path(source, parameter));
    parameter.update = parameter.value;
  }
  return chooser.rewritten();
}

GraphData in_evaluation(const GraphData& graph, Unmarked unmarked) {
  GraphData source = graph;
  ModeChooser chooser(source, /*evaluates=*/true, unmarked);
  for (Parameter& parameter : source.parameters) {
    if (unmarked == Unmarked::keep || parameter.update == parameter.value) continue;
    // A batch norm that never updates its running statistics has none to use, so it keeps using the batch's.
    std::vector<const Node*> norms = update_path(source, parameter);
    std::erase_if(norms, [](const Node* node) { return !uses_batch_statistics(*node); });
    chooser.evaluate(norms);
    if (!norms.empty()) parameter.update = parameter.value;
  }
  GraphData evaluation = chooser.rewritten();
  if (unmarked == Unmarked::switch_off && !any_node(graph, is_mode_choice)) require_no_training_behaviour(evaluation);
  drop_idle_state(evaluation, source);
  return evaluation;
}

std::optional<GraphData> with_masks_as_dropout(const GraphData& graph) {
  const std::map<ValueId, ScaledMask> masks = find_scaled_masks(graph);
  if (masks.empty()) return {};
  GraphData result = retrace(graph, [&](const Node& node, const Call& call, const Vars& values) -> Vars {
    const auto found = masks.find(node.first_output);
    if (found == masks.end()) return as_written(call);
    const auto& [probability, shape] = found->second;
    return {op<"Dropout">({expand(ones({}, call.dtype()), values[shape])}, {{"ratio", 1 - probability}})};
  });
  drop_idle_state(result, graph);
  return result;
}

}  // namespace detail

using namespace detail;

bool has_modes(const Graph& graph) { return any_node(data_of(graph), is_mode_choice); }

Graph evaluation_graph(const Graph& graph) {
  return GraphAccess::make(std::make_shared<const GraphData>(in_evaluation(data_of(graph), Unmarked::switch_off)));
}

}  // namespace spool
