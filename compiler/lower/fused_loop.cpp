#include "lower/fused_loop.hpp"

#include <unordered_map>
#include <unordered_set>

#include "lower/node.hpp"
#include "reduce/folding.hpp"

namespace spool::detail {
namespace {

// Whether a storage is a constant with the same element everywhere, which can then be a literal.
bool is_one_number(const Tensor& storage) {
  if (is_abstract(storage) || storage.size() == 0) return false;
  const OffsetRange range = offset_range(storage.shape(), storage.strides());
  return range.end - range.begin == 1;
}

std::span<const ValueId> operands_of(const Node& node) {
  return std::span(node.inputs).first(node.op->pointwise ? node.inputs.size() : 1);
}

// In scalar code a node may read a view of another's one element, so values go by their storage where they can.
ValueId key_of(const Schedule& schedule, ValueId id) {
  const ValueId storage = schedule.places[id].storage;
  return schedule.graph.type(storage).size() == 1 && schedule.graph.type(id).size() > 0 ? storage : id;
}

std::vector<ir::Value> apply_formulas(const Schedule& schedule, const Group& group, const std::vector<ValueId>& loads,
                                      ir::Builder& code, std::span<const ir::Value> elements) {
  std::unordered_map<ValueId, ir::Value> values;
  for (std::size_t i = 0; i < loads.size(); ++i) values.emplace(loads[i], elements[i]);
  Vars inputs;
  for (const Node* node : group.nodes) {
    std::vector<ir::Value> operands;
    for (const ValueId id : operands_of(*node)) {
      const auto found = values.find(key_of(schedule, id));
      operands.push_back(found != values.end()
                             ? found->second
                             : ir::Value(*constant_array(code, schedule.graph.type(schedule.places[id].storage))));
    }
    code.set_origin(node->origin);
    const Pointwise* pointwise = node->op->pointwise;
    const ir::Value result =
        pointwise ? pointwise->formula(schedule.call_of(*node, inputs), operands.data()) : operands[0];
    if (pointwise) code.annotate(result, nullptr, node->op->name.c_str());
    values.emplace(node->first_output, result);
  }
  std::vector<ir::Value> results;
  for (const ValueId id : group.results) results.push_back(values.at(id));
  return results;
}

}  // namespace

LoweredLoop lower_loop(const Schedule& schedule, const Group& group) {
  const GraphData& graph = schedule.graph;
  ir::FusedLoop loop{.shape = group.shape};
  Step step{
      .outputs = {group.results.begin(), group.results.end()}, .may_fail = false, .origin = group.nodes[0]->origin};
  std::vector<ValueId> loads;
  std::vector<std::string> names;
  std::unordered_set<ValueId> seen;
  Vars inputs;
  for (const Node* node : group.nodes) {
    for (const ValueId operand : operands_of(*node)) {
      const ValueId id = key_of(schedule, operand);
      if (!seen.insert(id).second || is_one_number(graph.type(schedule.places[id].storage))) continue;
      const Tensor& type = graph.type(id);
      loads.push_back(id);
      step.inputs.push_back(schedule.places[id]);
      loop.inputs.push_back({type.dtype(), type.size() == 1
                                               ? Shape(loop.shape.size(), 0)
                                               : broadcast_strides(type.shape(), type.strides(), loop.shape)});
    }
    seen.insert(node->first_output);
    names.push_back(node->op->name);
    const DType dtype = graph.type(node->first_output).dtype();
    step.may_fail = step.may_fail || (node->op->pointwise && node->op->pointwise->fault && !is_float(dtype));
    if (loop.outputs.size() == group.results.size() || group.results[loop.outputs.size()] != node->first_output)
      continue;
    const std::optional<Folding> folding = as_folding(schedule.call_of(*node, inputs));
    loop.outputs.push_back(folding ? ir::FusedLoop::Output{dtype, folding->fold, folding->kept}
                                   : ir::FusedLoop::Output{dtype});
  }

  for (std::size_t j = 0; j < step.outputs.size(); ++j) {
    for (std::size_t i = 0; i < loads.size() && !loop.outputs[j].fold; ++i) {
      const Tensor &from = graph.type(loads[i]), &to = graph.type(step.outputs[j]);
      if (from.dtype() == to.dtype() && from.size() == to.size() && header(from).contiguous)
        step.in_place.emplace_back(j, i);
    }
  }
  step.label = group.kind == Group::Kind::scalar ? text("scalar code, {} operators", names.size())
                                                 : text("{} {}", join(names, " "), group.shape);
  loop.formula = [&schedule, &group, loads = std::move(loads)](ir::Builder& code, std::span<const ir::Value> elements) {
    return apply_formulas(schedule, group, loads, code, elements);
  };
  return {std::move(loop), std::move(step)};
}

}  // namespace spool::detail
