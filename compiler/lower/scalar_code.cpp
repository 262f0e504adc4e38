#include "lower/scalar_code.hpp"

#include "loops/blocks.hpp"
#include "lower/node.hpp"

namespace spool::detail {
namespace {

// A subgraph that turns out not to be small has been specialised for nothing, once for each of this many levels above
// it.
constexpr int kMaxScalarNesting = 4;
// A pointwise node of up to this many elements is no slower than a call of its vector loop.
constexpr std::int64_t kMaxPlainElements = 4;

bool fits_in_registers(const Type& type) { return product(type.shape) <= kMaxScalarElements; }
bool all_fit_in_registers(const Types& types) { return std::ranges::all_of(types, fits_in_registers); }

std::string label_of(const Group& group) {
  constexpr std::size_t kMaxNamed = 12;
  std::vector<std::string> names;
  for (const Node* node : group.nodes) {
    if (group.nodes.size() <= kMaxNamed || node->op->is_control_flow()) names.push_back(node->op->name);
  }
  return text("scalar code, {} operators{}", group.nodes.size(),
              names.empty() || names.size() > kMaxNamed ? "" : ": " + join(names, " "));
}

// A load that is made before a loop stays known inside it. Those that nothing uses are removed again.
void load_before_loop(const Call& call, const ir::Arrays& inputs) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    const std::int64_t size = product(call.shape(i));
    for (std::int64_t k = 0; k < size && size <= kMaxScalarElements; ++k) static_cast<void>(ir::Value(inputs[i][k]));
  }
}

}  // namespace

// Where a graph's values are in the code.
struct ScalarLowering::Storages {
  /// Most of scalar code is pointwise nodes of one element, whose results need no array unless another node asks for
  /// one.
  struct Slot {
    std::optional<ir::Array> array;
    std::optional<ir::Value> element;
  };

  /// At the value's first element. A storage that has no array yet is a constant, or gets a local.
  ir::Array array(ValueId id) {
    const auto [storage, offset] = schedule.places[id];
    const Tensor& type = schedule.graph.type(storage);
    Slot& slot = slots[storage];
    if (!slot.array) {
      slot.array = is_abstract(type) ? code.local(nullptr, type.dtype(), type.size()) : constant_array(code, type);
      if (slot.element) {
        **slot.array = *slot.element;
        code.freeze(*slot.array);
      }
    }
    return offset == 0 ? *slot.array : *slot.array + offset / static_cast<std::int64_t>(size_of(type.dtype()));
  }

  ir::Value element(ValueId id) {
    const Slot& slot = slots[schedule.places[id].storage];
    return slot.element ? *slot.element : ir::Value(*array(id));
  }

  void store(ValueId storage, const ir::Array& to) {
    const std::int64_t size = schedule.graph.type(storage).size();
    size == 1 ? * to = element(storage) : copy(array(storage), to, size);
  }

  ir::Builder& code;
  const Schedule& schedule;
  /// By storage.
  std::unordered_map<ValueId, Slot> slots = {};
};

struct ScalarLowering::Body {
  ScalarLowering lowering;
  Schedule schedule;
};

Schedule ScalarLowering::schedule(GraphData specialized) {
  return make_schedule(std::move(specialized), {.scalar_penalty = std::bind_front(&ScalarLowering::penalty, this),
                                                .max_plain_elements = kMaxPlainElements});
}

std::optional<int> ScalarLowering::penalty(const Call& call, const Types& results) {
  if (!call.op.is_control_flow()) return costs_->penalty(call, results);
  if (!call.op.execution.emit || depth_ == kMaxScalarNesting || !has_elements(results)) return std::nullopt;
  // Only the operator knows what its subgraphs are given, so it is emitted on trial, with nothing in their place.
  bool is_small = true;
  const Emission::Lowering try_body = [&](const Emission& node, std::string_view attribute,
                                          std::span<const Tensor> inputs, const Types& expected) -> LoweredGraph {
    is_small = is_small && (bodies_[{&call.attrs, attribute}] = prepare(node, attribute, inputs, expected));
    return {[](auto, auto) {}, std::vector<bool>(expected.size(), true)};
  };
  ir::Builder trial(kInterpreter);
  emit_on_arguments(trial, call, results, try_body);
  return is_small ? std::optional(0) : std::nullopt;
}

std::shared_ptr<ScalarLowering::Body> ScalarLowering::prepare(const Emission& call, std::string_view attribute,
                                                              std::span<const Tensor> inputs,
                                                              const Types& expected) const {
  if (!all_fit_in_registers(expected)) return nullptr;
  GraphData graph = specialize_subgraph(call, attribute, inputs, expected);
  if (call.op.control_flow == ControlFlow::loop && blocks_beat_scalar_code(graph, ScanParts(call))) return nullptr;

  auto body = std::make_shared<Body>();
  body->lowering.depth_ = depth_ + 1;
  body->lowering.costs_ = costs_;
  // Here the nodes are judged together, against the steps that a subgraph would otherwise start.
  int total = 0;
  const auto add_penalty = [&](const Call& node, const Types& results) -> std::optional<int> {
    const bool is_large = node.op.is_control_flow() && !all_fit_in_registers(results);
    const std::optional<int> own = is_large ? std::nullopt : body->lowering.penalty(node, results);
    total += own.value_or(0);
    return own ? std::optional(0) : std::nullopt;
  };
  body->schedule = make_schedule(std::move(graph), {.scalar_penalty = add_penalty, .judges_nodes_alone = false});
  const std::vector<Group>& groups = body->schedule.groups;
  return groups.size() == 1 && groups[0].kind == Group::Kind::scalar && total <= 2 * kStepCost ? body : nullptr;
}

void ScalarLowering::emit_nodes(const Group& group, Storages& storages) {
  ir::Builder& code = storages.code;
  const Schedule& schedule = storages.schedule;
  const Emission::Lowering inline_body = [&](const Emission& node, std::string_view attribute, std::span<const Tensor>,
                                             const Types& expected) -> LoweredGraph {
    const auto emit = [&code, body = bodies_.at({&node.attrs, attribute})](std::span<const ir::Array> inputs,
                                                                           std::span<const ir::Array> outputs) {
      const GraphData& graph = body->schedule.graph;
      Storages own{code, body->schedule};
      for (std::size_t i = 0; i < inputs.size(); ++i) own.slots[graph.inputs[i]].array = inputs[i];
      body->lowering.emit_nodes(body->schedule.groups[0], own);
      for (std::size_t j = 0; j < outputs.size(); ++j) own.store(graph.outputs[j], outputs[j]);
    };
    return {emit, std::vector<bool>(expected.size(), true)};
  };

  Vars vars;
  std::vector<ir::Value> elements;
  for (const Node* node : group.nodes) {
    const Call call = schedule.call_of(*node, vars);
    if (call.op.pointwise && schedule.graph.type(node->first_output).size() == 1) {
      elements.clear();
      for (const ValueId id : node->inputs) elements.push_back(storages.element(id));
      if (call.op.pointwise->fault) code.set_origin(node->origin);
      storages.slots[node->first_output].element = call.op.pointwise->formula(call, elements.data());
      continue;
    }
    const Types results = schedule.results_of(*node);
    ir::Arrays inputs, outputs;
    for (const ValueId id : node->inputs) inputs.push_back(storages.array(id));
    for (std::uint32_t j = 0; j < node->outputs; ++j) outputs.push_back(storages.array(node->first_output + j));
    code.allow_unrolling(kMaxUnrolledIterations);
    code.set_origin(node->origin);
    if (call.op.control_flow == ControlFlow::loop) load_before_loop(call, inputs);
    if (has_elements(results)) call.op.execution.emit({call, code, results, inputs, outputs, inline_body});
    for (const ir::Array& output : outputs) code.freeze(output);
  }
  code.allow_unrolling(std::numeric_limits<std::int64_t>::max());
}

ScalarLowering::Lowered ScalarLowering::lower(const Schedule& schedule, const Group& group) {
  const GraphData& graph = schedule.graph;
  ir::Builder code(kInterpreter);
  Step step{.outputs = {group.results.begin(), group.results.end()}, .label = label_of(group)};
  Storages storages{code, schedule};
  storages.slots.reserve(2 * group.nodes.size());
  for (const Node* node : group.nodes) {
    for (const ValueId id : node->inputs) {
      const ValueId storage = schedule.places[id].storage;
      if (storages.slots.contains(storage) || graph.is_constant(storage)) continue;
      storages.slots[storage].array = code.input(step.inputs.size(), graph.type(storage).dtype());
      step.inputs.push_back({storage});
    }
    for (std::uint32_t j = 0; j < node->outputs; ++j) storages.slots.try_emplace(node->first_output + j);
  }

  // A large result is written where it belongs. The others stay in registers until the end.
  const auto is_large = [&](ValueId id) { return graph.type(id).size() > kMaxScalarElements; };
  ir::Arrays outputs;
  for (const ValueId id : group.results) {
    outputs.push_back(code.output(outputs.size(), graph.type(id).dtype()));
    if (is_large(id)) storages.slots[id].array = outputs.back();
  }
  step.reads_first = std::ranges::none_of(group.results, is_large);
  emit_nodes(group, storages);
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    if (!is_large(group.results[j])) storages.store(group.results[j], outputs[j]);
  }
  ir::Function function = std::move(code).finish("scalar code");
  step.may_fail = function.may_fail();
  return {std::move(function), std::move(step)};
}

}  // namespace spool::detail
