#include "rows/flow.hpp"

#include "control/subgraphs.hpp"
#include "core/axis_labels.hpp"
#include "rows/flatten.hpp"

namespace spool::detail {
namespace {

RowAxis first_axis_of(const Shape& shape, Dim size) {
  const Dim* found = std::find(shape.begin(), shape.end(), size);
  return found == shape.end() ? RowAxis() : RowAxis{found - shape.begin()};
}

class RowFollower {
 public:
  RowFollower(const GraphData& graph, Dim rows, RowPurpose purpose) : graph_(graph), rows_(rows), purpose_(purpose) {}

  RowFlow run(const RowAxes& inputs) && {
    flow_.values.resize(graph_.values.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) flow_.values[graph_.inputs[i]] = inputs[i];
    for (const Node& node : graph_.nodes) {
      RowAxes given, outputs(node.outputs);
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        given.push_back(node.op->shape_only.has(i) ? RowAxis() : flow_.values[node.inputs[i]]);
      NodeRows rows = follow(node, given, outputs);
      if (purpose_ == RowPurpose::describe) {
        find_by_size(node, rows.use, given, outputs);
      } else if (rows.use != RowUse::separate) {
        outputs.assign(node.outputs, {});
      }
      std::copy(outputs.begin(), outputs.end(), flow_.values.begin() + node.first_output);
      flow_.use = std::max(flow_.use, rows.use);
      flow_.nodes.push_back(std::move(rows));
    }
    return std::move(flow_);
  }

 private:
  const Shape& shape(ValueId id) const { return graph_.type(id).shape(); }

  NodeRows follow(const Node& node, const RowAxes& given, RowAxes& outputs) const {
    if (std::count(given.begin(), given.end(), RowAxis()) == std::ssize(given)) return {};
    if (node.op->structure.kind == Structure::reshape) {
      outputs[0] = given[0] ? reshaped(given[0], shape(node.inputs[0]), shape(node.first_output)) : RowAxis();
      return {outputs[0] ? RowUse::separate : RowUse::mixed, given};
    }
    const Vars inputs = abstract_inputs(graph_, node);
    const Call call{*node.op, inputs, node.attrs, node.outputs};
    if (!passes_inputs_on(call.op)) return by_labels(node, call, given, outputs);
    NodeRows rows = call.op.is_loop() ? through_loop(call, given, outputs) : through_branches(node, given, outputs);
    // Processes cannot communicate inside a subgraph. Also, a float result without rows would be differentiated in full
    // by every process, and so be counted more than once.
    bool shares = rows.use <= RowUse::separate;
    for (std::size_t j = 0; j < outputs.size(); ++j)
      shares = shares && (outputs[j] || !is_float(graph_.type(node.first_output + j).dtype()));
    rows.use = std::max(rows.use, shares || purpose_ == RowPurpose::describe ? RowUse::separate : RowUse::mixed);
    return rows;
  }

  NodeRows by_labels(const Node& node, const Call& call, const RowAxes& given, RowAxes& outputs) const {
    Types types;
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id)
      types.push_back({graph_.type(id).dtype(), shape(id)});
    const AxisLabels labels = label_axes(call, types);

    RowUse use = RowUse::reduced;
    std::int64_t label = AxisLabels::kMixed;
    Dim outer = 1;
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) continue;
      const std::int64_t own = labels.inputs[i][given[i].axis];
      const bool differs = label >= 0 && (own != label || (purpose_ == RowPurpose::share && given[i].outer != outer));
      if (own < 0 || differs) use = std::max(use, own == AxisLabels::kOrdered ? RowUse::ordered : RowUse::mixed);
      label = own;
      outer = given[i].outer;
    }
    if (use != RowUse::reduced) return {use};

    const auto labelled = [&](const Axes& axes) {
      const RowAxis found = first_axis_of(axes, label);
      return found ? RowAxis{found.axis, outer} : found;
    };
    NodeRows rows;
    std::transform(labels.inputs.begin(), labels.inputs.end(), std::back_inserter(rows.inputs), labelled);
    std::transform(labels.outputs.begin(), labels.outputs.end(), outputs.begin(), labelled);
    rows.use = outputs[0] ? RowUse::separate : RowUse::reduced;
    return rows;
  }

  RowAxis reshaped(RowAxis given, const Shape& from, const Shape& to) const {
    const Dim size = from[given.axis];
    if (const RowAxis same = is_known(size) ? RowAxis() : first_axis_of(to, size)) return {same.axis, given.outer};
    const Shape before = part(from, 0, given.axis);
    if (is_known(rows_) && is_known(before) && given.outer > 0) {
      // In row-major order the elements pass through all the rows this many times. The rows end up in the axis that
      // holds one whole pass.
      Dim runs = product(before) * given.outer;
      for (std::int64_t axis = 0; axis < std::ssize(to) && runs > 0 && to[axis] != 0; ++axis) {
        if (!is_known(to[axis]) || to[axis] % (runs * rows_) == 0) return {axis, runs};
        if (runs % to[axis] != 0) break;
        runs /= to[axis];
      }
      return {};
    }
    if (purpose_ == RowPurpose::share) return {};
    // Sizes are only named here, so the rows are taken to be in the axis whose size is new.
    if (std::ssize(to) > given.axis && part(to, 0, given.axis + 1) == part(from, 0, given.axis + 1)) return given;
    const auto is_new = [&](Dim dim) { return !is_known(dim) && !first_axis_of(from, dim); };
    if (given == RowAxis{0} && !to.empty() && is_new(to[0])) return given;
    if (std::count_if(to.begin(), to.end(), is_new) != 1) return {};
    return {std::find_if(to.begin(), to.end(), is_new) - to.begin(), 0};
  }

  // For If and Checkpoint.
  NodeRows through_branches(const Node& node, const RowAxes& given, RowAxes& outputs) const {
    NodeRows rows{RowUse::none, given};
    for (const GraphData* branch : subgraphs_of(node)) {
      const RowAxes arguments(given.end() - std::ssize(branch->inputs), given.end());
      const RowFlow& flow = rows.subgraphs.emplace_back(follow_rows(*branch, arguments, rows_, purpose_));
      rows.use = std::max(rows.use, flow.use);
      for (std::size_t j = 0; j < outputs.size(); ++j) {
        const RowAxis own = flow.values[branch->outputs[j]];
        if (rows.subgraphs.size() > 1 && own != outputs[j]) rows.use = std::max(rows.use, RowUse::mixed);
        if (own) outputs[j] = own;
      }
    }
    if (node.op->control_flow == ControlFlow::branch && given[0]) rows.use = std::max(rows.use, RowUse::mixed);
    return rows;
  }

  NodeRows through_loop(const Call& call, const RowAxes& given, RowAxes& outputs) const {
    const ScanParts parts(call);
    const GraphData& body = *call.graph("body");
    RowAxes arguments = given;
    for (std::size_t i = parts.states; i < parts.states + parts.sequences; ++i) {
      if (given[i].axis == 0) return {parts.states > 0 ? RowUse::ordered : RowUse::mixed};
      if (given[i]) --arguments[i].axis;
    }
    // A state that starts without the rows, as zeros do, may have them after a step.
    RowFlow flow;
    for (bool grew = true; grew;) {
      flow = follow_rows(body, arguments, rows_, purpose_);
      grew = false;
      for (std::size_t i = 0; i < parts.states; ++i) {
        if (arguments[i] || !flow.values[body.outputs[i]]) continue;
        arguments[i] = flow.values[body.outputs[i]];
        grew = true;
      }
    }
    NodeRows rows{flow.use, given};
    for (std::size_t j = 0; j < outputs.size(); ++j) {
      outputs[j] = flow.values[body.outputs[j]];
      if (j >= parts.states && outputs[j]) ++outputs[j].axis;
      if (j >= parts.states) continue;
      rows.inputs[j] = arguments[j];
      if (outputs[j].axis != arguments[j].axis || (purpose_ == RowPurpose::share && outputs[j] != arguments[j]))
        rows.use = std::max(rows.use, RowUse::mixed);
    }
    rows.subgraphs.push_back(std::move(flow));
    return rows;
  }

  // An output also has the rows if it has their named size, or if they were mixed along an axis that it still has.
  void find_by_size(const Node& node, RowUse use, const RowAxes& given, RowAxes& outputs) const {
    for (std::size_t j = 0; j < outputs.size(); ++j) {
      const Shape& own = shape(node.first_output + j);
      if (!outputs[j] && !is_known(rows_)) outputs[j] = first_axis_of(own, rows_);
      for (std::size_t i = 0; i < given.size() && !outputs[j] && use >= RowUse::mixed; ++i) {
        const Shape& input = shape(node.inputs[i]);
        if (!given[i] || input.size() != own.size()) continue;
        if (own[given[i].axis] == input[given[i].axis] || !is_known(own[given[i].axis])) outputs[j] = given[i];
      }
    }
  }

  const GraphData& graph_;
  Dim rows_;
  RowPurpose purpose_;
  RowFlow flow_;
};

}  // namespace

RowFlow follow_rows(const GraphData& graph, const RowAxes& inputs, Dim rows, RowPurpose purpose) {
  return RowFollower(graph, rows, purpose).run(inputs);
}

Vars abstract_inputs(const GraphData& graph, const Node& node) {
  Vars inputs;
  for (const ValueId id : node.inputs) inputs.emplace_back(graph.type(id));
  return inputs;
}

std::vector<const GraphData*> subgraphs_of(const Node& node) {
  std::vector<const GraphData*> subgraphs;
  for (const Attr& attr : node.attrs.items()) {
    if (const auto* subgraph = std::get_if<Subgraph>(&attr.value)) subgraphs.push_back(subgraph->get());
  }
  return subgraphs;
}

}  // namespace spool::detail
