// Nodes that can fuse wait in an open group, one for each shape. A group closes, and becomes a step, when a node
// outside it needs one of its values. An open group reads only closed steps, so no order can be cyclic.
#include <map>

#include "kernels/control_flow.hpp"
#include "kernels/fused_operators.hpp"
#include "loops/blocks.hpp"
#include "reduce/folding.hpp"
#include "schedule/backend.hpp"

namespace spool::detail {
namespace {

// With their loads, this many nodes stay within a tile program's slots.
constexpr std::size_t kMaxTileNodes = 60;

class Scheduler {
 public:
  Scheduler(GraphData specialized, const Backend& backend)
      : backend_(backend), schedule_(std::move(specialized)), graph_(schedule_.graph), values_(graph_.values.size()) {
    for (const Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs) ++values_[input].outside_uses;
      if (node.op->control_flow == ControlFlow::loop) zero_states_[&node] = zero_states(graph_, node);
    }
    for (const ValueId output : graph_.outputs) ++values_[output].outside_uses;
  }

  Schedule run() && {
    for (Node& node : graph_.nodes) {
      const Scoped origin(context.origin, &node.origin);
      add(node);
    }
    // Copies of inputs come before the last groups, which may then overwrite those inputs.
    std::vector<bool> claimed(graph_.values.size());
    for (const bool from_inputs : {true, false}) {
      for (ValueId& output : graph_.outputs) {
        const ValueId storage = schedule_.places[output].storage;
        if (storage >= claimed.size() || values_[storage].computed == from_inputs) continue;
        close_producer_of(output);
        const bool whole =
            header(graph_.type(output)).contiguous && schedule_.bytes(output) == schedule_.bytes(storage);
        output = whole && !from_inputs && !claimed[storage] ? storage : copy(output);
        if (output == storage) claimed[storage] = true;
      }
    }
    return std::move(schedule_);
  }

 private:
  struct ValueState {
    /// The open group that computes it.
    Group* group = nullptr;
    int outside_uses = 0;
    bool computed = false;
    /// Whether it is a reduction, which is not complete until its group closes.
    bool reduced = false;
    /// A contiguous copy, or 0.
    ValueId copy = 0;
  };

  void add(Node& node) {
    Vars inputs;
    const Call call = schedule_.call_of(node, inputs);
    if (node.op->execution.view) return add_view(node);
    for (std::uint32_t j = 0; j < node.outputs; ++j) values_[node.first_output + j].computed = true;
    if (node.op->pointwise) return join(node, graph_.type(node.first_output).shape(), false);
    if (backend_.fuses_reductions && as_folding(call) && tensor_of(call[0]).size() > 0)
      return join(node, call.shape(), true);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.op->shape_only.has(i)) continue;
      close_producer_of(node.inputs[i]);
      if (!node.op->execution.strided.has(i)) node.inputs[i] = contiguous(node.inputs[i]);
    }
    emit(node);
  }

  void add_view(Node& node) {
    const Shape shape = graph_.type(node.first_output).shape();
    Vars inputs;
    const std::optional<Layout> layout = node.op->execution.view(schedule_.call_of(node, inputs), shape);
    if (!layout) {
      node.inputs[0] = contiguous(node.inputs[0]);
      return add_view(node);
    }
    Tensor view = make_abstract(inputs[0].dtype(), shape);
    header(view).contiguous = is_contiguous(shape, layout->strides);
    if (!header(view).contiguous) header(view).strides = layout->strides;
    const Place source = schedule_.places[node.inputs[0]];
    const std::int64_t offset = view.size() == 0 ? 0 : layout->offset;  // An empty tensor's axes may be of any length.
    schedule_.places[node.first_output] = {source.storage,
                                           source.offset + offset * static_cast<std::int64_t>(size_of(view.dtype()))};
    graph_.values[node.first_output].type = std::move(view);
  }

  void join(const Node& node, const Shape& shape, bool reduces) {
    const bool scalar = product(shape) == 1 && !reduces;
    Group& group = scalar ? scalars_ : groups_[{shape.begin(), shape.end()}];
    group.shape = shape;
    if (group.nodes.size() >= (scalar ? backend_.max_scalar_nodes : kMaxTileNodes)) close(group);
    const auto is_member = [&](ValueId id) { return values_[id].group == &group && !values_[id].reduced; };
    const std::span<const ValueId> read = std::span(node.inputs).first(reduces ? 1 : node.inputs.size());
    for (const ValueId input : read) {
      if (!is_member(input)) close_producer_of(input);
    }
    for (const ValueId input : read) {
      if (is_member(input)) --values_[input].outside_uses;
    }
    group.nodes.push_back(&node);
    values_[node.first_output].group = &group;
    values_[node.first_output].reduced = reduces;
  }

  void close_producer_of(ValueId id) {
    if (Group* group = values_[schedule_.places[id].storage].group) close(*group);
  }

  void close(Group& group) {
    for (const Node* node : group.nodes) {
      ValueState& value = values_[node->first_output];
      value.group = nullptr;
      if (value.outside_uses > 0) group.results.push_back(node->first_output);
    }
    schedule_.steps.push_back(backend_.fuse(schedule_, group));
    group.nodes.clear();
    group.results.clear();
  }

  ValueId contiguous(ValueId id) {
    if (header(graph_.type(id)).contiguous) return id;
    if (values_[id].copy == 0) {
      const ValueId made = copy(id);
      values_[id].copy = made;
    }
    return values_[id].copy;
  }

  ValueId copy(ValueId id) {
    close_producer_of(id);
    const auto made = static_cast<ValueId>(graph_.values.size());
    graph_.values.push_back({{}, make_abstract(graph_.type(id).dtype(), graph_.type(id).shape())});
    schedule_.places.push_back({made});
    values_.push_back({.computed = true});
    emit({&copy_operator(), {}, {id}, made, 1, {}});
    schedule_.steps.back().may_fail = false;
    return made;
  }

  void emit(const Node& node) {
    Step step{.origin = node.origin};
    if (node.op->control_flow == ControlFlow::loop) step.zero_states = zero_states_.at(&node);
    Types types;
    for (const ValueId input : node.inputs) step.inputs.push_back(schedule_.places[input]);
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
      step.outputs.push_back(id);
      types.push_back({graph_.type(id).dtype(), graph_.type(id).shape()});
    }
    Vars inputs;
    const Call call = schedule_.call_of(node, inputs);
    if (std::all_of(types.begin(), types.end(), [](const Type& type) { return product(type.shape) == 0; })) {
      step.kernel.run = [](const Buffers&) { return Fault(); };
    } else {
      backend_.bind(schedule_, call, types, step);
    }
    const AttrValue* activation = node.attrs.find("activation");
    step.label = text("{}{} {}{}", node.op->name, activation ? " " + std::get<std::string>(*activation) : "",
                      types[0].shape, step.on_host ? " on the host" : "");
    schedule_.steps.push_back(std::move(step));
  }

  const Backend& backend_;
  Schedule schedule_;
  GraphData& graph_;
  std::vector<ValueState> values_;
  /// Found at the start, because a copy that replaces an input hides the constant behind it.
  std::map<const Node*, Shape> zero_states_;
  std::map<std::vector<Dim>, Group> groups_;
  Group scalars_{.scalar = true};
};

}  // namespace

Schedule::Schedule(GraphData specialized) : graph(std::move(specialized)) {
  for (ValueId id = 0; id < graph.values.size(); ++id) places.push_back({id});
}

Call Schedule::call_of(const Node& node, Vars& inputs) const {
  inputs.clear();
  for (const ValueId input : node.inputs) inputs.emplace_back(graph.type(input));
  return {*node.op, inputs, node.attrs, node.outputs};
}

Schedule make_schedule(GraphData specialized, const Backend& backend) {
  return Scheduler(std::move(specialized), backend).run();
}

Schedule make_schedule(GraphData specialized) {
  const auto fuse = [](const Schedule& schedule, const Group& group) {
    return group.scalar ? fuse_scalars(schedule, group) : fuse_tiles(schedule, group);
  };
  const auto bind = [](const Schedule&, const Call& call, const Types& outputs, Step& step) {
    if (call.op.has_subgraphs()) return bind_control_flow(call, outputs, Device(), step);
    step.kernel = call.op.execution.bind(call, outputs);
  };
  return make_schedule(std::move(specialized), {fuse, bind});
}

}  // namespace spool::detail
