#include "lower/scalar_code.hpp"

#include <unordered_set>

#include "loops/blocks.hpp"
#include "lower/node.hpp"
#include "passes/order.hpp"
#include "passes/relax.hpp"

namespace spool::detail {
namespace {

// A subgraph that turns out not to be small has been specialised for nothing, once for each of this many levels above
// it.
constexpr int kMaxScalarNesting = 4;
// The scheduler has chosen the nodes, so this only stops one that a test has forced to be scalar code.
constexpr std::int64_t kMaxIterationsOfANode = 32768;

std::string label_of(const Group& group) {
  constexpr std::size_t kMaxNamed = 12;
  std::vector<std::string> names;
  for (const Node* node : group.nodes) {
    if (group.nodes.size() <= kMaxNamed || node->op->is_control_flow()) names.push_back(node->op->name);
  }
  return text("scalar code{}, {} operators{}",
              group.kind == Group::Kind::rows ? text(" for each of {} rows", group.shape[0]) : "", group.nodes.size(),
              names.empty() || names.size() > kMaxNamed ? "" : ": " + join(names, " "));
}

// The chain rule's own products have their own operators, apart from those of matrices. Any other product of a
// derivative is the user's, who may multiply by zero just to find a NaN.
ir::Zeros zeros_in(const Node& node, Role role) {
  if (role.is_only_slope) return ir::Zeros::structural;
  if (!role.is_derivative) return ir::Zeros::exact;
  return role.is_seeded && node.op->derivative.bilinear ? ir::Zeros::structural : ir::Zeros::without_sign;
}

// Makes an argument of each storage that the group reads and does not compute.
Step step_with_inputs(const Group& group, Storages& storages) {
  const Schedule& schedule = storages.schedule();
  Step step{.outputs = {group.results.begin(), group.results.end()}, .label = label_of(group)};
  std::unordered_set<ValueId> computed;
  computed.reserve(group.nodes.size());
  for (const Node* node : group.nodes) {
    for (const ValueId id : node->inputs) {
      const ValueId storage = schedule.places[id].storage;
      if (computed.contains(storage) || storages.has(storage) || schedule.graph.is_constant(storage)) continue;
      storages.set_array(storage, storages.code().input(step.inputs.size(), schedule.graph.type(storage).dtype()));
      step.inputs.push_back({storage});
    }
    for (std::uint32_t j = 0; j < node->outputs; ++j) computed.insert(node->first_output + j);
  }
  return step;
}

void apply_formula(const Node& node, const Call& call, Storages& storages) {
  const Schedule& schedule = storages.schedule();
  const std::int64_t axis = storages.is_in_row() ? schedule.row_axes[node.first_output] : kNoRowAxis;
  const Shape shape = row_shape(schedule.graph.type(node.first_output).shape(), axis);
  const Axes axes =
      axis == kNoRowAxis ? Axes(call.size(), axis) : input_row_axes(call, schedule.results_of(node), axis);
  const auto size = static_cast<std::size_t>(product(shape));
  std::vector<ir::Value> inputs, results;
  inputs.reserve(size * call.size());
  results.reserve(size);
  for (std::size_t i = 0; i < call.size(); ++i) storages.append_elements(node.inputs[i], shape, axes[i], inputs);
  if (call.op.pointwise->fault) storages.code().set_origin(node.origin);
  const auto input = [&](std::size_t i, std::size_t k) { return inputs[std::min(i, call.size() - 1) * size + k]; };
  for (std::size_t k = 0; k < size; ++k) {
    const ir::Value operands[kMaxPointwiseInputs] = {input(0, k), input(1, k), input(2, k)};
    results.push_back(call.op.pointwise->formula(call, operands));
    storages.code().annotate(results.back(), nullptr, call.op.name.c_str());
  }
  storages.set_elements(node.first_output, results);
}

// The operator sees a batch of one row.
void emit_on_one_row(const Node& node, const Call& call, Storages& storages) {
  ir::Builder& code = storages.code();
  const std::int64_t axis = storages.schedule().row_axes[node.first_output];
  Types results = storages.schedule().results_of(node);
  const Axes axes = input_row_axes(call, results, axis);
  const Vars inputs = row_inputs(call, axes);
  const Call on_row{call.op, inputs, call.attrs, call.outputs};
  results[0].shape[axis] = 1;

  ir::Arrays arrays;
  std::vector<ir::Value> elements;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!is_abstract(tensor_of(inputs[i]))) {
      arrays.push_back(storages.array(node.inputs[i]));
      continue;
    }
    elements.clear();
    if (!call.op.shape_only.has(i)) storages.append_elements(node.inputs[i], on_row.shape(i), axes[i], elements);
    arrays.push_back(code.local(nullptr, call.dtype(i), std::ssize(elements)));
    for (std::size_t k = 0; k < elements.size(); ++k) arrays.back()[k] = elements[k];
  }
  const std::int64_t size = product(results[0].shape);
  const ir::Array output = code.local(nullptr, results[0].dtype, size);
  code.set_origin(node.origin);
  call.op.execution.emit({on_row, code, results, arrays, {&output, 1}, {}});
  elements.clear();
  for (std::int64_t k = 0; k < size; ++k) elements.push_back(output[k]);
  storages.set_elements(node.first_output, elements);
}

}  // namespace

struct ScalarLowering::Body {
  ScalarLowering lowering;
  Schedule schedule;
};

Schedule ScalarLowering::schedule(GraphData specialized) {
  FusionPolicy policy{.unroll = profile_.unroll, .scalar_penalty = std::bind_front(&ScalarLowering::penalty, this)};
  if (profile_.has_lanes) policy.rows_pay = std::bind_front(&ScalarCosts::rows_pay, costs_);
  return make_schedule(std::move(specialized), policy);
}

bool ScalarLowering::fits_in_registers(const Types& types) const {
  return std::ranges::all_of(types, [&](const Type& type) { return product(type.shape) <= profile_.max_elements; });
}

std::optional<int> ScalarLowering::penalty(const Call& call, const Types& results) {
  if (!call.op.is_control_flow()) return costs_->penalty(call, results);
  // A solver's own code is long, and is compiled already.
  if (call.op.control_flow == ControlFlow::solver) return std::nullopt;
  if (!call.op.execution.emit || depth_ == kMaxScalarNesting || !has_elements(results)) return std::nullopt;
  // Only the operator knows what its subgraphs are given, so it is emitted on trial, with nothing in their place.
  bool is_small = true;
  const Emission::Lowering try_body = [&](const Emission& node, std::string_view attribute,
                                          std::span<const Tensor> inputs, const Types& expected) -> LoweredGraph {
    is_small = is_small && (bodies_[{&call.attrs, attribute}] = prepare(node, attribute, inputs, expected));
    return {[](auto, auto) {}, std::vector<bool>(expected.size(), true)};
  };
  ir::Builder trial(profile_.target);
  emit_on_arguments(trial, call, results, try_body);
  return is_small ? std::optional(0) : std::nullopt;
}

std::shared_ptr<ScalarLowering::Body> ScalarLowering::prepare(const Emission& call, std::string_view attribute,
                                                              std::span<const Tensor> inputs,
                                                              const Types& expected) const {
  if (!fits_in_registers(expected)) return nullptr;
  GraphData graph = specialize_subgraph(call, attribute, inputs, expected);
  if (call.op.control_flow == ControlFlow::loop && blocks_beat_scalar_code(graph, ScanParts(call), profile_.speed))
    return nullptr;

  auto body = std::make_shared<Body>(Body{ScalarLowering(profile_)});
  body->lowering.depth_ = depth_ + 1;
  body->lowering.costs_ = costs_;
  // Here the nodes are judged together, against the steps that a subgraph would otherwise start.
  int total = 0;
  const auto add_penalty = [&](const Call& node, const Types& results) -> std::optional<int> {
    const bool is_large = node.op.is_control_flow() && !fits_in_registers(results);
    const std::optional<int> own = is_large ? std::nullopt : body->lowering.penalty(node, results);
    total += own.value_or(0);
    return own ? std::optional(0) : std::nullopt;
  };
  const UnrollLimits only_seeded{.seeded = profile_.unroll.seeded, .moved = profile_.unroll.seeded};
  body->schedule = make_schedule(std::move(graph),
                                 {.unroll = only_seeded, .scalar_penalty = add_penalty, .judges_nodes_alone = false});
  const std::vector<Group>& groups = body->schedule.groups;
  return groups.size() == 1 && groups[0].kind == Group::Kind::scalar && total <= 2 * kStepCost ? body : nullptr;
}

void ScalarLowering::emit_on_arrays(const Node& node, const Call& call, Storages& storages) {
  ir::Builder& code = storages.code();
  const Emission::Lowering inline_body = [&](const Emission& parent, std::string_view attribute,
                                             std::span<const Tensor>, const Types& expected) -> LoweredGraph {
    const auto emit = [&code, body = bodies_.at({&parent.attrs, attribute})](std::span<const ir::Array> inputs,
                                                                             std::span<const ir::Array> outputs) {
      const GraphData& graph = body->schedule.graph;
      Storages own(code, body->schedule);
      for (std::size_t i = 0; i < inputs.size(); ++i) own.set_array(graph.inputs[i], inputs[i]);
      body->lowering.emit_nodes(body->schedule.groups[0], own);
      for (std::size_t j = 0; j < outputs.size(); ++j) own.store(graph.outputs[j], outputs[j]);
    };
    return {emit, std::vector<bool>(expected.size(), true)};
  };

  const Types results = storages.schedule().results_of(node);
  ir::Arrays inputs, outputs;
  for (const ValueId id : node.inputs) inputs.push_back(storages.array(id));
  for (std::uint32_t j = 0; j < node.outputs; ++j) outputs.push_back(storages.array(node.first_output + j));
  code.set_origin(node.origin);
  // A load that is made before a loop stays known inside it. Those that nothing uses are removed again.
  for (std::size_t i = 0; i < call.size() && call.op.is_loop(); ++i) {
    const std::int64_t size = product(call.shape(i));
    for (std::int64_t k = 0; k < size && size <= profile_.max_elements; ++k) static_cast<void>(ir::Value(inputs[i][k]));
  }
  if (has_elements(results)) call.op.execution.emit({call, code, results, inputs, outputs, inline_body});
  for (const ir::Array& output : outputs) code.freeze(output);
}

void ScalarLowering::emit_nodes(const Group& group, Storages& storages) {
  ir::Builder& code = storages.code();
  const Schedule& schedule = storages.schedule();
  Vars vars;
  for (const Node* node : group.nodes) {
    const Call call = schedule.call_of(*node, vars);
    const std::int64_t size = schedule.graph.type(node->first_output).size();
    code.set_zeros(zeros_in(*node, schedule.roles[node->first_output]));
    code.allow_unrolling(force_scalar_code ? kInterpreted.max_iterations : kMaxIterationsOfANode);
    if (call.op.pointwise &&
        (storages.is_in_row() || (size <= profile_.unroll.moved && !storages.has(node->first_output)))) {
      apply_formula(*node, call, storages);
    } else {
      storages.is_in_row() ? emit_on_one_row(*node, call, storages) : emit_on_arrays(*node, call, storages);
    }
  }
  code.set_zeros(ir::Zeros::exact);
  code.allow_unrolling(std::numeric_limits<std::int64_t>::max());
}

ScalarLowering::Lowered ScalarLowering::finish(ir::Builder& code, Step step) const {
  ir::Function function = std::move(code).finish("scalars", step.label);
  const bool relaxes = profile_.relaxes && gains_by_relaxing(function);
  step.reads_first = step.reads_first && !relaxes;
  step.may_fail = function.may_fail();
  order_depth_first(function, {.batches_calls = profile_.target.in_process, .arguments_overlap = step.reads_first});
  return {std::move(function), std::move(step), relaxes};
}

ScalarLowering::Lowered ScalarLowering::lower(const Schedule& schedule, const Group& group) {
  const GraphData& graph = schedule.graph;
  ir::Builder code(profile_.target);
  Storages storages(code, schedule);
  Step step = step_with_inputs(group, storages);

  // A large result that loops fill is written where it belongs. The others stay in registers until the end.
  std::unordered_set<ValueId> filled_by_loops;
  for (const Node* node : group.nodes) {
    const std::int64_t limit =
        node->op->is_control_flow() || force_scalar_code ? profile_.max_elements : profile_.unroll.moved;
    for (ValueId id = node->first_output; id < node->first_output + node->outputs; ++id) {
      if (graph.type(id).size() > limit) filled_by_loops.insert(id);
    }
  }
  ir::Arrays outputs;
  for (const ValueId id : group.results) {
    outputs.push_back(code.output(outputs.size(), graph.type(id).dtype()));
    if (filled_by_loops.contains(id)) storages.set_array(id, outputs.back());
  }
  emit_nodes(group, storages);
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    if (!filled_by_loops.contains(group.results[j])) storages.store(group.results[j], outputs[j]);
  }
  step.reads_first =
      std::ranges::all_of(group.results, [&](ValueId id) { return graph.type(id).size() <= profile_.max_elements; });
  return finish(code, std::move(step));
}

ScalarLowering::Lowered ScalarLowering::lower_rows(const Schedule& schedule, const Group& group, bool has_range) {
  // Lanes of two widths would not line up, and a row's sums are too short to need the wider type.
  ir::Builder code({.widens = false, .in_process = true});
  Storages storages(code, schedule);
  Step step = step_with_inputs(group, storages);
  const ir::Array range = code.input(step.inputs.size(), int64);
  const auto bound = [&](int i) { return has_range ? cast(range[i], ir::kIndex) : code.index(i * group.shape[0]); };
  const ir::Value begin = bound(0), end = bound(1);
  code.parallel_loop("row", begin, end, [&](const ir::Value& row) {
    storages.set_row(row);
    emit_nodes(group, storages);
    for (std::size_t j = 0; j < group.results.size(); ++j)
      storages.store(group.results[j], code.output(j, schedule.graph.type(group.results[j]).dtype()));
  });
  return finish(code, std::move(step));
}

}  // namespace spool::detail
