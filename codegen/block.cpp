#include "block.hpp"

#include <numeric>

#include "index_range.hpp"
#include "lower/fused_loop.hpp"
#include "lower/node.hpp"
#include "lower/scalar_code.hpp"
#include "passes/relax.hpp"

namespace spool::detail::c99 {
namespace {

// A C compiler's time grows faster than the length of a function.
constexpr std::size_t kMaxScalarRunLength = 20'000;
// C promises 127. A step that would have more is given the arenas in place of each value in them.
constexpr std::ptrdiff_t kMaxArguments = 64;
// A microcontroller's stack is small, so a larger local array goes in an arena.
constexpr std::size_t kMaxStackArrayBytes = 64;

Schedule schedule_for_c(GraphData graph) {
  refuse_narrow_types(graph);
  for (const ValueId id : graph.constants) graph.values[id].type = graph.type(id).contiguous();
  return make_schedule(
      std::move(graph),
      {.fuses_reductions = false, .max_scalar_nodes = kMaxScalarRunLength, .unroll = kExportedC.unroll});
}

std::string origin_of(const Node& node) { return node.origin ? describe(*node.origin) : node.op->name; }

std::string describe_origins(const Group& group) {
  constexpr std::size_t kMaxNamed = 3;
  std::vector<std::string> origins;
  for (const Node* node : group.nodes) {
    if (std::ranges::count(origins, origin_of(*node)) == 0) origins.push_back(origin_of(*node));
  }
  if (origins.size() <= kMaxNamed) return join(origins);
  return text("{}, {} more, and {}", origins.front(), origins.size() - 2, origins.back());
}

std::string summarize(const Call& call, const Types& results) {
  std::vector<std::string> shapes;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.op.shape_values.has(i) && !call.op.shape_only.has(i)) shapes.push_back(to_string(call.shape(i)));
  }
  return text("{}{} to {}", call.op.name, shapes.empty() ? "" : " from " + join(shapes), results[0].shape);
}

}  // namespace

void refuse_narrow_types(const GraphData& graph) {
  for (const Value& value : graph.values) {
    if (!is_narrow(value.type.dtype())) continue;
    fail(
        "cannot export as C: {} is {}, and exported C has no narrow types. Export the graph as it was before "
        "quantising",
        value.name.empty() ? "a value" : text("\"{}\"", value.name), value.type.dtype());
  }
}

Block::Block(GraphData graph, std::vector<std::string>& refused, std::vector<std::size_t> updated)
    : updated_(std::move(updated)), schedule_(schedule_for_c(std::move(graph))) {
  for (const Value& value : schedule_.graph.values) check_countable(value.type.size());
  for (const Group& group : schedule_.groups) {
    const Scoped origin(context.origin, &group.nodes[0]->origin);
    if (group.kind == Group::Kind::scalar) {
      auto [function, step, relaxes] = ScalarLowering(kExportedC).lower(schedule_, group);
      add_step(std::move(step), std::move(function), relaxes);
    } else {
      group.kind == Group::Kind::single ? add_single(*group.nodes[0], refused) : add_loop(group);
    }
  }
  memory_ = plan_memory(schedule_, steps_, updated_, Arenas::by_type);
  for (std::size_t s = 0; s < steps_.size(); ++s) {
    ir::Function& function = *functions_[s];
    if (std::ranges::count_if(function.buffers, &ir::Buffer::is_argument) > kMaxArguments)
      pass_arenas_whole(steps_[s], function);
    if (relaxes_[s]) function = relaxed(std::move(function));
  }
}

void Block::add_loop(const Group& group) {
  LoweredLoop lowered = lower_loop(schedule_, group);
  const ir::FusedLoop& loop = lowered.loop;
  ir::Builder code({});
  std::vector<ir::Strided> operands;
  for (const ir::FusedLoop::Input& input : loop.inputs)
    operands.push_back({code.input(operands.size(), input.dtype), input.strides});
  for (std::size_t j = 0; j < loop.outputs.size(); ++j)
    operands.push_back({code.output(j, loop.outputs[j].dtype), contiguous_strides(loop.shape)});
  for_each_position(code, loop.shape, std::move(operands), [&](const ir::Arrays& at) {
    std::vector<ir::Value> elements;
    for (std::size_t i = 0; i < loop.inputs.size(); ++i) elements.push_back(*at[i]);
    const std::vector<ir::Value> results = loop.formula(code, elements);
    for (std::size_t j = 0; j < results.size(); ++j) *at[elements.size() + j] = results[j];
  });
  std::vector<std::string> names;
  for (const Node* node : group.nodes) names.push_back(node->op->name);
  add_step(std::move(lowered.step), std::move(code).finish(names.size() == 1 ? names[0] : "pointwise",
                                                           text("{} over {}", join(names), loop.shape)));
}

void Block::add_single(const Node& node, std::vector<std::string>& refused) {
  Vars inputs;
  const Call call = schedule_.call_of(node, inputs);
  const Types results = schedule_.results_of(node);
  ir::Builder code({});
  // A step's subgraphs run one at a time, so they share their arenas.
  ir::Arrays arenas;
  const Emission::Lowering call_block = [&](const Emission& parent, std::string_view attribute,
                                            std::span<const Tensor> types, const Types& expected) -> LoweredGraph {
    const auto body = std::make_shared<const Block>(specialize_subgraph(parent, attribute, types, expected), refused);
    for (const DType dtype : kComputeTypes) {
      if (arenas.size() < kComputeTypeCount) arenas.push_back(code.local("work", dtype, 0));
      std::int64_t& size = code.buffer(arenas[index_of(dtype)].buffer()).size;
      size = std::max(size, body->arena_size(dtype));
    }
    return {[&, body](auto given, auto written) { body->emit(code, given, written, arenas); },
            body->may_overwrite_input()};
  };
  if (has_elements(results) && call.op.execution.emit) {
    emit_on_arguments(code, call, results, call_block);
  } else if (has_elements(results)) {
    const bool is_users_own = node.origin && node.origin->op == node.op;
    const std::string entry = is_users_own ? origin_of(node) : text("{} in {}", call.op.name, origin_of(node));
    if (std::ranges::count(refused, entry) == 0) refused.push_back(entry);
  }
  add_step(step_of(schedule_, node), std::move(code).finish(call.op.name, summarize(call, results)));
}

// To the planner, a temporary is a result that nothing reads.
void Block::add_step(Step step, ir::Function function, bool relaxes) {
  for (ir::Buffer& buffer : function.buffers) {
    if (buffer.kind != ir::Buffer::Kind::local || buffer.size * size_of(buffer.type.dtype) <= kMaxStackArrayBytes)
      continue;
    check_countable(buffer.size);
    buffer.kind = ir::Buffer::Kind::output;
    buffer.position = step.outputs.size();
    step.outputs.push_back(static_cast<ValueId>(schedule_.graph.values.size()));
    schedule_.graph.values.push_back({{}, make_abstract(buffer.type.dtype, {buffer.size})});
  }
  check_index_range(function);
  step.may_fail = function.may_fail();
  steps_.push_back(std::move(step));
  functions_.push_back(std::make_shared<ir::Function>(std::move(function)));
  relaxes_.push_back(relaxes);
}

// The arenas come after the step's own outputs.
void Block::pass_arenas_whole(const Step& step, ir::Function& function) const {
  const auto first_arena = static_cast<ir::BufferId>(function.buffers.size());
  for (const DType dtype : kComputeTypes) {
    function.buffers.push_back({.kind = ir::Buffer::Kind::output,
                                .type = dtype,
                                .position = step.outputs.size() + index_of(dtype),
                                .name = "work"});
  }
  for (ir::Instruction& instruction : function.instructions) {
    for_each_address(function, instruction, [&](ir::Address& address) {
      const ir::Buffer& buffer = function.buffers[address.buffer];
      if (!buffer.is_argument()) return;
      const Place place =
          buffer.kind == ir::Buffer::Kind::input ? step.inputs[buffer.position] : Place{step.outputs[buffer.position]};
      const Location& location = memory_.locations[place.storage];
      if (location.kind != Location::Kind::arena) return;
      address.buffer = first_arena + static_cast<ir::BufferId>(index_of(buffer.type.dtype));
      address.offset += (static_cast<std::int64_t>(location.index) + place.offset) /
                        static_cast<std::int64_t>(size_of(buffer.type.dtype));
    });
  }
  // This drops the buffers that are no longer used.
  std::vector<ir::Id> same_order(function.size());
  std::iota(same_order.begin(), same_order.end(), 0);
  reorder(function, same_order);
}

std::int64_t Block::arena_size(DType dtype) const {
  return check_countable(static_cast<std::int64_t>(memory_.arena_bytes[index_of(dtype)] / size_of(dtype)));
}

void Block::emit(ir::Builder& code, std::span<const ir::Array> inputs, std::span<const ir::Array> outputs,
                 std::span<const ir::Array> arenas) const {
  const GraphData& graph = schedule_.graph;
  const auto array_at = [&](Place place) {
    const Tensor& storage = graph.type(place.storage);
    const auto width = static_cast<std::int64_t>(size_of(storage.dtype()));
    const Location& location = memory_.locations[place.storage];
    const ir::Array start = location.kind == Location::Kind::input    ? inputs[location.index]
                            : location.kind == Location::Kind::output ? outputs[location.index]
                            : location.kind == Location::Kind::constant
                                ? constant_array(code, storage)
                                : arenas[index_of(storage.dtype())] + static_cast<std::int64_t>(location.index) / width;
    return start + place.offset / width;
  };
  for (std::size_t s = 0; s < steps_.size(); ++s) {
    if (functions_[s]->size() == 0) continue;
    ir::Arrays read, written;
    for (const Place& place : steps_[s].inputs) read.push_back(array_at(place));
    for (const ValueId id : steps_[s].outputs) written.push_back(array_at({id}));
    written.insert(written.end(), arenas.begin(), arenas.end());
    code.note(describe_origins(schedule_.groups[s]));
    code.call(functions_[s], read, written);
  }

  bool announced = false;
  for (std::size_t u = 0; u < updated_.size(); ++u) {
    const ValueId value = graph.outputs[graph.outputs.size() - updated_.size() + u];
    if (memory_.locations[value].kind != Location::Kind::arena) continue;
    if (!std::exchange(announced, true)) code.note("The updates that had to wait.");
    copy(array_at({value}), inputs[updated_[u]], graph.type(value).size());
  }
}

}  // namespace spool::detail::c99
