// Nodes that can fuse wait in an open group: one for each shape, one for each size of batch, and one for scalar code. A
// group closes when a node outside it needs one of its values. An open group reads only closed ones, so no order can be
// cyclic.
#include <map>

#include "passes/fused_operators.hpp"
#include "reduce/folding.hpp"
#include "schedule/rows.hpp"
#include "schedule/schedule.hpp"
#include "schedule/unrolling.hpp"

namespace spool::detail {
namespace {

// With their loads, this many nodes stay within a tile program's slots.
constexpr std::size_t kMaxLoopNodes = 60;
// Values of this size leave the cache if their loop waits for other steps.
constexpr std::int64_t kMinUncachedElements = 1 << 14;
// A larger value ends its scalar group, so that the memory planner decides how long it lives.
constexpr std::size_t kMaxBytesWithinScalarCode = 4096;

class Scheduler {
 public:
  Scheduler(GraphData specialized, const FusionPolicy& policy)
      : policy_(policy),
        schedule_{std::move(specialized)},
        graph_(schedule_.graph),
        values_(graph_.values.size()),
        unrolling_(schedule_, policy.unroll) {
    for (ValueId id = 0; id < values_.size(); ++id) schedule_.places.push_back({id});
    schedule_.roles = find_roles(graph_);
    schedule_.row_axes.resize(values_.size(), kNoRowAxis);
    if (!policy.rows_pay) return;
    for (const Dim rows : find_batch_sizes(graph_, schedule_.roles)) batches_.push_back({Group::Kind::rows, {rows}});
  }

  Schedule run() && {
    for (Node& node : graph_.nodes) {
      const Scoped origin(context.origin, &node.origin);
      add(node);
    }
    give_outputs_storage();
    for (Group& batch : batches_) close_rows(batch);
    for (const ValueId output : graph_.outputs) close_producer_of(output);
    close(scalars_);
    find_results();
    return std::move(schedule_);
  }

 private:
  struct ValueState {
    /// The open group that computes it.
    Group* group = nullptr;
    bool computed = false;
    /// Whether it is a reduction in a loop, which is not complete until the loop ends.
    bool reduced = false;
    /// In scalar code: the penalty that the nodes which read it may still run up.
    int credit = 0;
    /// A contiguous copy, or 0.
    ValueId copy = 0;
  };

  ValueState& storage_of(ValueId id) { return values_[schedule_.places[id].storage]; }
  static bool reads(const Node& node, std::size_t i) { return !node.op->shape_only.has(i); }

  void add(Node& node) {
    if (node.op->execution.view) return add_view(node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads(node, i) && !node.op->execution.strided.has(i)) node.inputs[i] = contiguous(node.inputs[i]);
    }
    for (std::uint32_t j = 0; j < node.outputs; ++j) values_[node.first_output + j].computed = true;
    if (has_narrow_values(node)) return add_single(node);
    if (std::ranges::none_of(batches_, [&](Group& batch) { return try_to_join_rows(node, batch); })) place(node);
  }

  std::function<bool(ValueId)> is_in(const Group& group) {
    return [this, &group](ValueId id) { return storage_of(id).group == &group; };
  }

  // Puts a node anywhere but in a loop over rows.
  void place(const Node& node) {
    for (const ValueId input : node.inputs) {
      if (Group* group = storage_of(input).group; group && group->kind == Group::Kind::rows) close_rows(*group);
    }
    if (unrolling_.suits(node, 1, is_in(scalars_)))
      return join_scalars(node, node.op->pointwise ? 0 : kStepCost, false);

    Vars inputs;
    const Call call = schedule_.call_of(node, inputs);
    const bool folds = policy_.fuses_reductions && as_folding(call) && tensor_of(call[0]).size() > 0;
    if (const std::optional<int> credit = credit_as_scalars(node, call, folds))
      return join_scalars(node, *credit, true);
    if (node.op->pointwise) return join_loop(node, graph_.type(node.first_output).shape(), false);
    if (folds) return join_loop(node, call.shape(), true);
    add_single(node);
  }

  // The kernel IR has no narrow types.
  bool has_narrow_values(const Node& node) const {
    const auto is_narrow_value = [&](ValueId id) { return is_narrow(graph_.type(id).dtype()); };
    for (std::uint32_t j = 0; j < node.outputs; ++j) {
      if (is_narrow_value(node.first_output + j)) return true;
    }
    return std::ranges::any_of(node.inputs, is_narrow_value);
  }

  void add_single(const Node& node) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads(node, i)) close_producer_of(node.inputs[i]);
    }
    // Nothing more can follow a reduction in its loop, and what it reads is still in the cache.
    for (auto& [shape, loop] : loops_) {
      const bool has_ended = !loop.nodes.empty() && values_[loop.nodes.back()->first_output].reduced;
      if (has_ended && product(loop.shape) >= kMinUncachedElements) close(loop);
    }
    schedule_.groups.push_back({.kind = Group::Kind::single, .nodes = {&node}});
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

  // A node that would be faster in a loop may still follow its input into scalar code, until such nodes have lost as
  // much as the loop's own step would cost. Gives the credit that is left, or nothing if the node stays out.
  std::optional<int> credit_as_scalars(const Node& node, const Call& call, bool folds) {
    if (!policy_.scalar_penalty) return std::nullopt;
    const Group* source = node.inputs.empty() ? nullptr : values_[node.inputs[0]].group;
    if (folds && source && source != &scalars_) return std::nullopt;
    int credit = 0;
    for (const ValueId input : node.inputs) {
      if (storage_of(input).group == &scalars_) credit = std::max(credit, storage_of(input).credit);
    }
    if (node.op->pointwise && credit == 0 && policy_.judges_nodes_alone) return std::nullopt;
    const std::optional<int> penalty = policy_.scalar_penalty(call, schedule_.results_of(node));
    if (!penalty || *penalty > credit) return std::nullopt;
    return node.op->pointwise || folds || *penalty > 0 ? std::max(credit - std::max(*penalty, 1), 0) : kStepCost;
  }

  // A node that can follow its input into scalar code or a loop does so, since leaving would cut that in two.
  bool try_to_join_rows(const Node& node, Group& batch) {
    const Dim rows = batch.shape[0];
    const Tensor& type = graph_.type(node.first_output);
    const bool has_lanes = is_float(type.dtype()) || type.dtype() == boolean;
    if (!has_lanes || std::count(type.shape().begin(), type.shape().end(), rows) == 0) return false;
    if (!unrolling_.suits(node, rows, is_in(batch))) return false;
    if (std::ranges::any_of(node.inputs, is_in(scalars_)) && std::ranges::none_of(node.inputs, is_in(batch)) &&
        unrolling_.suits(node, 1, is_in(scalars_)))
      return false;
    const auto is_in_own_loop = [&](ValueId id) {
      const Group* group = values_[id].group;
      return group && group->kind == Group::Kind::loop && group->shape == type.shape();
    };
    if (std::ranges::any_of(node.inputs, is_in_own_loop) && std::ranges::none_of(node.inputs, is_in(batch)))
      return false;
    const std::optional<std::int64_t> axis = find_row_axis(schedule_, node, rows, is_in(batch));
    if (!axis) return false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads(node, i) && storage_of(node.inputs[i]).group != &batch) close_producer_of(node.inputs[i]);
    }
    batch.nodes.push_back(&node);
    unrolling_.spend(node, rows);
    values_[node.first_output].group = &batch;
    schedule_.row_axes[node.first_output] = *axis;
    return true;
  }

  // Whether such a loop pays is known only when it is complete. If it does not, nothing has read its nodes yet, so they
  // can still go where they would have gone without it.
  void close_rows(Group& batch) {
    if (batch.nodes.empty() || policy_.rows_pay(schedule_, batch)) return close(batch);
    const std::vector<const Node*> nodes = std::exchange(batch.nodes, {});
    for (const Node* node : nodes) {
      values_[node->first_output].group = nullptr;
      unrolling_.refund(*node, batch.shape[0]);
    }
    for (const Node* node : nodes) place(*node);
  }

  void join_scalars(const Node& node, int credit, bool may_be_large) {
    if (scalars_.nodes.size() >= policy_.max_scalar_nodes) close(scalars_);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads(node, i) && storage_of(node.inputs[i]).group != &scalars_) close_producer_of(node.inputs[i]);
    }
    scalars_.nodes.push_back(&node);
    if (!may_be_large) unrolling_.spend(node, 1);
    bool is_large = false;
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
      values_[id].group = &scalars_;
      values_[id].credit = credit;
      is_large = is_large || (may_be_large && schedule_.bytes(id) > kMaxBytesWithinScalarCode);
    }
    if (is_large) close(scalars_);
  }

  void join_loop(const Node& node, const Shape& shape, bool reduces) {
    Group& group = loops_.try_emplace({shape.begin(), shape.end()}, Group{Group::Kind::loop, shape}).first->second;
    if (group.nodes.size() >= kMaxLoopNodes) close(group);
    for (const ValueId input : std::span(node.inputs).first(reduces ? 1 : node.inputs.size())) {
      if (values_[input].group != &group || values_[input].reduced) close_producer_of(input);
    }
    group.nodes.push_back(&node);
    values_[node.first_output].group = &group;
    values_[node.first_output].reduced = reduces;
  }

  void close_producer_of(ValueId id) {
    while (Group* group = storage_of(id).group) group->kind == Group::Kind::rows ? close_rows(*group) : close(*group);
  }

  void close(Group& group) {
    if (group.nodes.empty()) return;
    for (const Node* node : group.nodes) {
      for (std::uint32_t j = 0; j < node->outputs; ++j) values_[node->first_output + j].group = nullptr;
    }
    // Scalar code gains by saving steps, so one node on its own does better in its own kernel.
    const Node& first = *group.nodes[0];
    const bool is_alone = group.nodes.size() == 1 && &group == &scalars_ && policy_.scalar_penalty &&
                          policy_.judges_nodes_alone && first.op->execution.bind && !first.op->pointwise;
    schedule_.groups.push_back(
        {is_alone ? Group::Kind::single : group.kind, group.shape, std::exchange(group.nodes, {})});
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
    const auto made = static_cast<ValueId>(graph_.values.size());
    graph_.values.push_back({{}, make_abstract(graph_.type(id).dtype(), graph_.type(id).shape())});
    schedule_.places.push_back({made});
    schedule_.roles.push_back(schedule_.roles[id]);
    schedule_.row_axes.push_back(kNoRowAxis);
    values_.emplace_back();
    add(schedule_.copies.emplace_back(Node{&copy_operator(), {}, {id}, made, 1, {}}));
    return made;
  }

  // Copies of inputs come before the last groups, which may then overwrite those inputs.
  void give_outputs_storage() {
    std::vector<bool> claimed(graph_.values.size());
    for (const bool from_inputs : {true, false}) {
      for (ValueId& output : graph_.outputs) {
        const ValueId storage = schedule_.places[output].storage;
        if (storage >= claimed.size() || values_[storage].computed == from_inputs) continue;
        if (const Group* group = values_[storage].group; group && group->kind == Group::Kind::loop)
          close_producer_of(output);
        const bool whole =
            header(graph_.type(output)).contiguous && schedule_.bytes(output) == schedule_.bytes(storage);
        output = whole && !from_inputs && !claimed[storage] ? storage : copy(output);
        if (output == storage) claimed[storage] = true;
      }
    }
  }

  // Going backward, what later groups read is known by the time that its own group is reached.
  void find_results() {
    std::vector<bool> is_read(graph_.values.size());
    for (const ValueId output : graph_.outputs) is_read[output] = true;
    for (auto group = schedule_.groups.rbegin(); group != schedule_.groups.rend(); ++group) {
      for (const Node* node : group->nodes) {
        for (ValueId id = node->first_output; id < node->first_output + node->outputs; ++id) {
          if (is_read[id] || group->kind == Group::Kind::single) group->results.push_back(id);
        }
      }
      for (const Node* node : group->nodes) {
        for (const ValueId input : node->inputs) is_read[schedule_.places[input].storage] = true;
      }
    }
  }

  const FusionPolicy& policy_;
  Schedule schedule_;
  GraphData& graph_;
  std::vector<ValueState> values_;
  std::map<std::vector<Dim>, Group> loops_;
  Group scalars_{Group::Kind::scalar};
  /// The loops over rows, longest first.
  std::vector<Group> batches_;
  Unrolling unrolling_;
};

}  // namespace

Call Schedule::call_of(const Node& node, Vars& inputs) const {
  inputs.clear();
  for (const ValueId input : node.inputs) inputs.emplace_back(graph.type(input));
  return {*node.op, inputs, node.attrs, node.outputs};
}

Types Schedule::results_of(const Node& node) const {
  Types types;
  for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id)
    types.push_back({graph.type(id).dtype(), graph.type(id).shape()});
  return types;
}

bool Schedule::is_zero(ValueId id) const {
  const ValueId storage = places[id].storage;
  const std::size_t first_copy = graph.values.size() - copies.size();
  if (storage >= first_copy) return is_zero(copies[storage - first_copy].inputs[0]);
  if (!graph.is_constant(storage)) return false;
  const Tensor dense = graph.type(storage).contiguous();
  return std::all_of(elements<char>(dense), elements<char>(dense) + byte_size(dense), std::logical_not());
}

Schedule make_schedule(GraphData specialized, const FusionPolicy& policy) {
  return Scheduler(std::move(specialized), policy).run();
}

}  // namespace spool::detail
