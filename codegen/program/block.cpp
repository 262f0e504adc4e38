#include "program/block.hpp"

#include "kernels/pointwise.hpp"
#include "loops/simplify.hpp"
#include "passes/specialize.hpp"
#include "schedule/backend.hpp"

namespace spool::detail::c99 {
namespace {

// With its operands and results, a run of this many scalars stays near the 127 arguments that C promises.
constexpr std::size_t kMaxScalarRunLength = 40;

Action calling(Procedure procedure) {
  Action action{.temporaries = procedure.temporaries(), .may_fail = procedure.may_fail()};
  action.write = [own = std::move(procedure)](Unit& unit, const Pointers& inputs, const Pointers& outputs) {
    unit.call(own, inputs, outputs);
  };
  return action;
}

Action rule_action(const Call& call, const Types& outputs) {
  Types inputs;
  Strings shapes;
  for (std::size_t i = 0; i < call.size(); ++i) {
    inputs.push_back(call.type(i));
    if (!call.op.shape_values.has(i) && !call.op.shape_only.has(i)) shapes.push_back(to_string(call.shape(i)));
  }
  const std::string from = shapes.empty() ? "" : " from " + join(shapes);
  Procedure procedure(call.op.name, text("{}{} to {}", call.op.name, from, outputs[0].shape), inputs, outputs);
  find_rule(call.op.name)->write(procedure, call);
  return calling(std::move(procedure));
}

std::string describe_origins(const Group& group) {
  constexpr std::size_t kMaxNamed = 3;
  Strings origins;
  for (const Node* node : group.nodes) {
    const std::string origin = node->origin ? describe(*node->origin) : node->op->name;
    if (std::find(origins.begin(), origins.end(), origin) == origins.end()) origins.push_back(origin);
  }
  if (origins.size() <= kMaxNamed) return join(origins);
  return text("{}, {} more, and {}", origins.front(), origins.size() - 2, origins.back());
}

}  // namespace

bool has_c_form(const OpDef& op) {
  return op.execution.view || op.is_control_flow() ||
         (op.pointwise ? has_formula(op.name) : find_rule(op.name) != nullptr);
}

Block::Block(const GraphData& graph, std::span<const Tensor> inputs, Strings& refused, std::vector<std::size_t> updated)
    : updated_(std::move(updated)), schedule_(schedule_steps(graph, inputs, refused)) {
  GraphData& scheduled = schedule_.graph;
  // To the planner, a temporary is a result that nothing reads.
  for (const auto& entry : actions_) {
    for (const Type& type : entry.second.temporaries) {
      schedule_.steps[entry.first].outputs.push_back(static_cast<ValueId>(scheduled.values.size()));
      scheduled.values.push_back({{}, make_abstract(type.dtype, type.shape)});
    }
  }
  for (const Value& value : scheduled.values) countable(value.type.size());
  memory_ = plan_memory(schedule_, updated_, Arenas::by_type);
}

Schedule Block::schedule_steps(const GraphData& graph, std::span<const Tensor> inputs, Strings& refused) {
  GraphData specialized = specialize(graph, inputs);
  simplify_loops(specialized);
  // Scheduling may replace an output by the storage that it views, whose shape differs.
  for (const ValueId id : std::span(specialized.outputs).first(specialized.outputs.size() - updated_.size()))
    outputs_.push_back({specialized.type(id).dtype(), specialized.type(id).shape()});
  for (const ValueId id : specialized.constants) specialized.values[id].type = specialized.type(id).contiguous();

  const auto fuse = [&](const Schedule& schedule, const Group& group) {
    FusedLoop loop = fuse_loop(schedule, group);
    if (product(group.shape) > 0) {
      Action& action = actions_[schedule.steps.size()] = calling(std::move(loop.procedure));
      action.origin = describe_origins(group);
    }
    return std::move(loop.step);
  };
  const auto bind = [&](const Schedule& schedule, const Call& call, const Types& outputs, Step& step) {
    const std::string origin = step.origin ? describe(*step.origin) : call.op.name;
    if (!has_c_form(call.op)) {
      const bool named = step.origin && step.origin->op == &call.op;
      const std::string entry = named ? origin : text("{} in {}", call.op.name, origin);
      if (std::find(refused.begin(), refused.end(), entry) == refused.end()) refused.push_back(entry);
      return;
    }
    Action action =
        call.op.is_control_flow() ? control_flow_action(call, outputs, refused) : rule_action(call, outputs);
    action.origin = origin;
    step.may_fail = action.may_fail;
    actions_[schedule.steps.size()] = std::move(action);
  };
  return make_schedule(
      std::move(specialized),
      {.fuse = fuse, .bind = bind, .fuses_reductions = false, .max_scalar_nodes = kMaxScalarRunLength});
}

Types Block::arenas() const {
  Types types;
  for (const DType dtype : kAllTypes)
    types.push_back({dtype, {countable(static_cast<Dim>(memory_.arena_bytes[index_of(dtype)] / size_of(dtype)))}});
  return types;
}

bool Block::may_fail() const {
  return std::any_of(actions_.begin(), actions_.end(), [](const auto& entry) { return entry.second.may_fail; });
}

void Block::write(Unit& unit, const Pointers& inputs, const Pointers& outputs, const Pointers& arenas) const {
  const GraphData& graph = schedule_.graph;
  const auto pointer_to = [&](Place place) {
    const Tensor& storage = graph.type(place.storage);
    // Nothing is read from an empty array, but C wants a pointer into some object all the same.
    if (storage.size() == 0) return unit.arena(storage.dtype());
    const auto width = static_cast<std::int64_t>(size_of(storage.dtype()));
    const Location& location = memory_.locations[place.storage];
    const Pointer start =
        location.kind == Location::Kind::input    ? inputs[location.index]
        : location.kind == Location::Kind::output ? outputs[location.index]
        : location.kind == Location::Kind::constant
            ? unit.constant(storage)
            : arenas[index_of(storage.dtype())].plus(static_cast<std::int64_t>(location.index) / width);
    return start.plus(place.offset / width);
  };
  for (const auto& entry : actions_) {
    const Step& step = schedule_.steps[entry.first];
    Pointers read, written;
    for (const Place& place : step.inputs) read.push_back(pointer_to(place));
    for (const ValueId id : step.outputs) written.push_back(pointer_to({id}));
    unit.body().line("{}", comment(entry.second.origin));
    entry.second.write(unit, read, written);
  }

  bool announced = false;
  for (std::size_t u = 0; u < updated_.size(); ++u) {
    const ValueId value = graph.outputs[outputs_.size() + u];
    if (memory_.locations[value].kind != Location::Kind::arena) continue;
    if (!std::exchange(announced, true)) unit.body().line("/* The updates that had to wait. */");
    unit.copy(inputs[updated_[u]], pointer_to({value}), graph.type(value).size());
  }
}

}  // namespace spool::detail::c99
