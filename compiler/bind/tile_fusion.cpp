#include "bind/tile_fusion.hpp"

#include <map>
#include <set>

#include "cpu/dispatch.hpp"
#include "cpu/tile_program.hpp"
#include "pointwise/family.hpp"
#include "reduce/folding.hpp"

namespace spool::detail {

namespace {

// Finds each Where that can do its own comparing, and each comparison that is then of no further use.
class Selections {
 public:
  Selections(const Schedule& schedule, const Group& group) : needed_(group.results.begin(), group.results.end()) {
    std::map<ValueId, const Node*> comparisons;
    for (const Node* node : group.nodes) {
      const DType dtype = schedule.graph.type(node->inputs.back()).dtype();
      const auto source = comparisons.find(node->inputs[0]);
      if (node->op == &builtin<"Where">() && source != comparisons.end() &&
          schedule.graph.type(source->second->inputs[0]).dtype() == dtype) {
        comparison_of_[node] = source->second;
        continue;
      }
      needed_.insert(node->inputs.begin(), node->inputs.end());
      if (node->op->pointwise && node->op->pointwise->compares && is_float(dtype))
        comparisons[node->first_output] = node;
    }
  }

  const Node* comparison_of(const Node* where) const {
    return comparison_of_.contains(where) ? comparison_of_.at(where) : nullptr;
  }
  bool is_absorbed(const Node& node) const {
    return node.op->pointwise && node.op->pointwise->compares && !needed_.contains(node.first_output);
  }

 private:
  std::map<const Node*, const Node*> comparison_of_;
  std::set<ValueId> needed_;
};

}  // namespace

Step fuse_tiles(const Schedule& schedule, const Group& group) {
  Step step{
      .outputs = {group.results.begin(), group.results.end()}, .may_fail = false, .origin = group.nodes[0]->origin};
  TileProgram program(group.shape);
  std::map<ValueId, TileProgram::Slot> slots;
  // For each input that lies exactly as an output would, the position of the last node that reads it.
  std::map<ValueId, std::pair<std::size_t, std::size_t>> last_reads;
  std::vector<std::string> names;

  const auto slot_of_value = [&](ValueId id) {
    const auto [entry, added] = slots.try_emplace(id);
    const Header& type = header(schedule.graph.type(id));
    if (added) {
      if (type.contiguous && type.shape == group.shape) last_reads[id].first = step.inputs.size();
      entry->second = program.load(step.inputs.size(), type.dtype, type.shape, type.strides);
      step.inputs.push_back(schedule.places[id]);
    }
    if (const auto read = last_reads.find(id); read != last_reads.end()) read->second.second = names.size();
    return entry->second;
  };

  std::vector<std::pair<std::size_t, std::size_t>> stores;
  const Selections selections(schedule, group);
  for (const Node* node : group.nodes) {
    Vars inputs;
    const Call call = schedule.call_of(*node, inputs);
    const std::size_t output =
        std::find(group.results.begin(), group.results.end(), node->first_output) - group.results.begin();
    if (const std::optional<Folding> folding = as_folding(call)) {
      program.reduce(slot_of_value(node->inputs[0]), folding->fold, folding->kept, output);
    } else if (!selections.is_absorbed(*node)) {
      const Pointwise& pointwise = *node->op->pointwise;
      const DType dtype = schedule.graph.type(node->first_output).dtype();
      const Node* comparison = selections.comparison_of(node);
      SmallVector<TileProgram::Slot, 4> operands;
      for (std::size_t i = 0; comparison && i < 2; ++i) operands.push_back(slot_of_value(comparison->inputs[i]));
      for (const ValueId input : std::span(node->inputs).subspan(comparison ? 1 : 0))
        operands.push_back(slot_of_value(input));
      const Loop loop =
          comparison ? element_kernels(dtype).selects[comparison->op->pointwise->vector_index] : pointwise_loop(call);
      const TileProgram::Slot slot =
          program.compute(loop, operands, dtype, {pointwise.fault, 0, 0, node->origin.get()});
      slots[node->first_output] = slot;
      step.may_fail = step.may_fail || (pointwise.fault && !is_float(dtype));
      if (output < group.results.size()) {
        program.store(slot, output);
        stores.emplace_back(output, names.size());
      }
    }
    names.push_back(node->op->name);
  }

  for (const auto& [output, stored_at] : stores) {
    for (const auto& [id, read] : last_reads) {
      const bool same_width =
          size_of(schedule.graph.type(id).dtype()) == size_of(schedule.graph.type(group.results[output]).dtype());
      if (same_width && read.second <= stored_at) step.in_place.emplace_back(output, read.first);
    }
  }
  step.kernel = std::move(program).finish();
  step.label = text("{} {}", join(names, " "), group.shape);
  return step;
}

}  // namespace spool::detail
