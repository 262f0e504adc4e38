#include "trainer/stages.hpp"

#include <set>
#include <spool/plan.hpp>

#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"
#include "graph/marks.hpp"
#include "modes/retrace.hpp"
#include "rows/sharing.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {
namespace {

constexpr int kNoStage = std::numeric_limits<int>::max();

bool is_cluster_sum(const Node& node) { return node.op == &cluster_sum(); }

template <class ScopedPoint>
void for_each_read(const Node& node, const ScopedPoint& visit) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.op->shape_only.has(i)) visit(node.inputs[i]);
  }
}

// When each value is computed. One that comes from parameters and constants alone is computed again by every stage that
// reads it, so that a view of a weight is never copied out of a plan.
struct StageSchedule {
  explicit StageSchedule(const GraphData& graph)
      : earliest(graph.values.size()), varies(graph.values.size()), stage(graph.values.size(), kNoStage) {
    for (const ValueId id : graph.inputs) varies[id] = true;
    for (const Node& node : graph.nodes) {
      int level = 0;
      bool reads_varying = is_cluster_sum(node);
      for_each_read(node, [&](ValueId id) {
        level = std::max(level, earliest[id]);
        reads_varying = reads_varying || varies[id];
      });
      std::fill_n(earliest.begin() + node.first_output, node.outputs, level + (is_cluster_sum(node) ? 1 : 0));
      std::fill_n(varies.begin() + node.first_output, node.outputs, reads_varying);
    }
    for (const ValueId id : graph.outputs) stage[id] = earliest[id];
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const auto outputs = stage.begin() + node->first_output;
      int needed = *std::min_element(outputs, outputs + node->outputs);
      if (needed == kNoStage) continue;
      if (is_cluster_sum(*node)) needed = earliest[node->inputs[0]];
      std::fill_n(outputs, node->outputs, needed);
      for_each_read(*node, [&](ValueId id) { stage[id] = std::min(stage[id], needed); });
    }
  }

  /// The number of exchanges that must come before a value.
  std::vector<int> earliest;
  std::vector<bool> varies;
  /// The first stage that needs it. For a sum, the stage that it follows.
  std::vector<int> stage;
};

Function compile_stage(const std::shared_ptr<const GraphData>& graph, std::vector<const Node*> nodes,
                       const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs) {
  return compile([graph, nodes = std::move(nodes), inputs, outputs](const Vars& arguments) {
    Vars values(graph->values.size());
    for (const Parameter& parameter : graph->parameters) values[parameter.value] = parameter.var;
    for (const ValueId id : graph->constants) values[id] = graph->type(id);
    for (std::size_t i = 0; i < inputs.size(); ++i) values[inputs[i]] = arguments[i];
    for (const Node* node : nodes) {
      Vars operands = values_at(values, node->inputs);
      for (std::size_t i = 0; i < operands.size(); ++i) {
        const Tensor& type = graph->type(node->inputs[i]);
        if (node->op->shape_only.has(i)) operands[i] = filled(0, type.dtype(), type.shape());
      }
      const Scoped origin(context.origin, &node->origin);
      apply({*node->op, operands, node->attrs, node->outputs}, &values[node->first_output]);
    }
    return values_at(values, outputs);
  });
}

}  // namespace

StagedFunction::StagedFunction(GraphData whole) : graph_(std::make_shared<const GraphData>(std::move(whole))) {
  const GraphData& graph = *graph_;
  const StageSchedule schedule(graph);
  const std::vector<const Node*> producers = producers_of(graph);
  int last = 0;
  for (const ValueId id : graph.outputs) last = std::max(last, schedule.earliest[id]);
  stages_.resize(last + 1);

  // The stages are built from last to first. `later` holds the values that later stages read, and the graph's outputs.
  std::set<ValueId> later(graph.outputs.begin(), graph.outputs.end());
  for (int s = last; s >= 0; --s) {
    Stage& stage = stages_[s];
    const auto is_made_here = [&](ValueId id) {
      return !schedule.varies[id] || (producers[id] && !is_cluster_sum(*producers[id]) && schedule.stage[id] == s);
    };
    std::vector<bool> needed(graph.values.size());
    for (const ValueId id : later) needed[id] = schedule.varies[id] ? is_made_here(id) : s == 0;
    for (const Node& node : graph.nodes) {
      if (!is_cluster_sum(node) || schedule.stage[node.first_output] != s) continue;
      stage.sums.push_back(&node);
      needed[node.inputs[0]] = true;
    }
    for (ValueId id = 0; id < needed.size(); ++id) {
      if (needed[id]) stage.outputs.push_back(id);
    }
    std::vector<const Node*> nodes;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (!has_marked_output(*node, needed) || !is_made_here(node->first_output)) continue;
      nodes.push_back(&*node);
      for_each_read(*node, [&](ValueId id) { needed[id] = true; });
    }
    std::reverse(nodes.begin(), nodes.end());
    for (ValueId id = 0; id < needed.size(); ++id) {
      if (!needed[id]) continue;
      if (!later.contains(id)) stage.dying.push_back(id);
      if (is_made_here(id)) continue;
      stage.inputs.push_back(id);
      later.insert(id);
    }
    if (!stage.outputs.empty()) stage.run = compile_stage(graph_, std::move(nodes), stage.inputs, stage.outputs);
  }
}

Vars StagedFunction::operator()(const Team& team, const std::function<Vars()>& arguments) const {
  Vars values(graph_->values.size());
  for (const Stage& stage : stages_) {
    std::vector<Tensor> parts;
    const auto work = [&] {
      if (&stage == &stages_.front()) {
        const Vars given = arguments();
        for (std::size_t i = 0; i < given.size(); ++i) values[graph_->inputs[i]] = given[i];
      }
      const Vars results = stage.run ? (*stage.run)(values_at(values, stage.inputs)) : Vars();
      for (std::size_t j = 0; j < results.size(); ++j) values[stage.outputs[j]] = results[j];
      // A cluster adds up tensors on the host, where they lie.
      for (const Node* sum : stage.sums) parts.push_back(copy_to(values[sum->inputs[0]].value(), Device()));
    };
    try {
      work();
    } catch (...) {
      parts.clear();
      for (const Node* sum : stage.sums)
        parts.push_back(zeros(graph_->type(sum->first_output).shape(), graph_->type(sum->first_output).dtype()));
      if (!parts.empty()) team.sum(parts, /*failed=*/true);
      throw;
    }
    for (const ValueId id : stage.dying) values[id] = {};
    if (parts.empty()) continue;
    team.sum(parts, /*failed=*/false);
    for (std::size_t k = 0; k < parts.size(); ++k) values[stage.sums[k]->first_output] = parts[k];
  }
  return values_at(values, graph_->outputs);
}

}  // namespace spool::detail
