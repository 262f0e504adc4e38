#include "rows/sharing.hpp"

#include "core/shapes.hpp"
#include "modes/retrace.hpp"
#include "rows/flatten.hpp"

namespace spool::detail {
namespace {

// The identity, for a replicated value that is combined with shares of the rows. Each process gets only a part of its
// cotangent, so the gradient sums over the processes.
const OpDef& cluster_broadcast() {
  static const OpDef definition{
      .name = "ClusterBroadcast",
      .infer = same_as_input,
      .lower = [](const Call& call) { return Vars{call[0]}; },
      .derivative = {.vjp = first_input([](const Backward& call) { return cluster_sum()(Vars{call.cotangent()}); })}};
  return definition;
}

class ShareRunner {
 public:
  /// The whole values that enter a subgraph have been through ClusterBroadcast already.
  ShareRunner(const GraphData& graph, const RowFlow& flow, const RowShare& share, bool in_subgraph)
      : graph_(graph), flow_(flow), share_(share), in_subgraph_(in_subgraph) {}

  Vars operator()(const Node& node, const Call& call, const Vars&) {
    const NodeRows& rows = flow_.nodes[&node - graph_.nodes.data()];
    const Structure& structure = call.op.structure;
    const bool adds_up =
        rows.use == RowUse::reduced && (structure.combiner == Combiner::sum || structure.combiner == Combiner::mean);
    const bool on_shares = rows.use == RowUse::separate || adds_up;
    Vars inputs;
    for (std::size_t i = 0; i < call.size(); ++i) {
      const ValueId id = node.inputs[i];
      const RowAxis wanted = on_shares ? rows.inputs[i] : RowAxis();
      inputs.push_back(call.op.shape_only.has(i) ? filled(0, call.dtype(i), share_shape(shape(id), wanted, share_))
                       : on_shares               ? for_shares(id, call[i], wanted)
                                                 : whole(id, call[i]));
    }
    const Call own{call.op, inputs, call.attrs, call.outputs};
    if (!on_shares) return as_written(own);
    if (adds_up) return {added_up(node, own)};
    if (passes_inputs_on(call.op)) return with_shared_subgraphs(own, rows);
    const Shape result = share_shape(shape(node.first_output), flow_.values[node.first_output], share_);
    if (structure.kind == Structure::reshape) return {reshape(inputs[0], result)};
    return structure.kind == Structure::broadcast ? Vars{expand(inputs[0], result)} : as_written(own);
  }

  // An all-gather: each process pads its own rows with zeros, and the sum over the processes has every row.
  Var whole(ValueId id, const Var& value) {
    const RowAxis axis = flow_.values[id];
    if (!axis) return value;
    Var& collected = converted_[id];
    if (collected.defined()) return collected;
    const Var numbers = value.dtype() == boolean ? cast(value, int32) : value;
    const auto blank = [&](Dim count) { return filled(0, numbers.dtype(), around_rows(id, axis, count)); };
    const Var own = reshape(numbers, around_rows(id, axis, share_.end - share_.begin));
    const Var all = cluster_sum()(Vars{concat({blank(share_.begin), own, blank(share_.rows - share_.end)}, 1)});
    return collected = reshape(cast(all, value.dtype()), shape(id));
  }

 private:
  const Shape& shape(ValueId id) const { return graph_.type(id).shape(); }

  // A value's shape as [before, rows, after], with `count` rows.
  Shape around_rows(ValueId id, RowAxis axis, Dim count) const {
    const Shape& all = shape(id);
    const Dim inner = all[axis.axis] / (axis.outer * share_.rows);
    return {product(all, 0, axis.axis) * axis.outer, count, inner * product(all, axis.axis + 1, all.size())};
  }

  Var for_shares(ValueId id, Var value, RowAxis wanted) {
    if (flow_.values[id]) return value;
    if (!in_subgraph_ && is_float(value.dtype()) && !graph_.is_constant(id)) {
      Var& broadcast = converted_[id];
      if (!broadcast.defined()) broadcast = cluster_broadcast()(Vars{value});
      value = broadcast;
    }
    if (!wanted) return value;
    const Var own = slice(reshape(value, around_rows(id, wanted, share_.rows)), 1, share_.begin, share_.end);
    return reshape(own, share_shape(shape(id), wanted, share_));
  }

  Var added_up(const Node& node, const Call& call) const {
    if (call.op.structure.combiner == Combiner::sum) return cluster_sum()(as_written(call));
    const Var total = cluster_sum()(Vars{builtin<"ReduceSum">()(call.inputs, call.attrs)});
    return total / (product(shape(node.inputs[0])) / std::max<Dim>(product(shape(node.first_output)), 1));
  }

  Vars with_shared_subgraphs(const Call& call, const NodeRows& rows) const {
    Attrs attrs = call.attrs;
    auto flow = rows.subgraphs.begin();
    for (const Attr& attr : call.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      if (!subgraph) continue;
      const ShareRunner inner(**subgraph, *flow++, share_, /*in_subgraph=*/true);
      attrs =
          attrs.with(attr.name, std::make_shared<const GraphData>(retrace(**subgraph, inner, subgraph_types(call))));
    }
    return call.op.apply_all(call.inputs, attrs, call.outputs);
  }

  const GraphData& graph_;
  const RowFlow& flow_;
  RowShare share_;
  bool in_subgraph_;
  /// A cache of the values with rows that have been gathered, and of the whole values that have been broadcast.
  std::map<ValueId, Var> converted_;
};

}  // namespace

Shape share_shape(Shape whole, RowAxis axis, const RowShare& share) {
  if (axis) whole[axis.axis] = whole[axis.axis] / share.rows * (share.end - share.begin);
  return whole;
}

Vars apply_to_share(const GraphData& graph, const RowAxes& inputs, const RowShare& share, const Vars& arguments) {
  const RowFlow flow = follow_rows(graph, inputs, share.rows, RowPurpose::share);
  ShareRunner runner(graph, flow, share, /*in_subgraph=*/false);
  const Vars values = apply_nodes(graph, arguments, std::ref(runner));
  Vars outputs;
  for (const ValueId id : graph.outputs) outputs.push_back(runner.whole(id, values[id]));
  return outputs;
}

const OpDef& cluster_sum() {
  static const OpDef definition{
      .name = "ClusterSum",
      .types = kNumeric,
      .infer = same_as_input,
      .execution = {.evaluate = [](const Call& call, Var*) -> bool { call.fail("needs the other processes"); }},
      // The result is whole, so every process has all of its cotangent already.
      .derivative = {.vjp = first_input([](const Backward& call) { return call.cotangent(); })}};
  return definition;
}

}  // namespace spool::detail
