#include "passes/view_index.hpp"

#include "modes/retrace.hpp"

namespace spool::detail {

Var strided_type(DType dtype, const Shape& shape, const Shape& strides) {
  Tensor type = make_abstract(dtype, shape);
  header(type).contiguous = is_contiguous(shape, strides);
  if (!header(type).contiguous) header(type).strides = strides;
  return type;
}

ViewIndex::ViewIndex(const GraphData& specialized)
    : graph(specialized), producers(producers_of(graph)), readers(graph.values.size()), is_output(graph.values.size()) {
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    bases.push_back(id);
    layouts.push_back({contiguous_strides(shape(id))});
  }
  for (const Node& node : graph.nodes) {
    std::optional<Layout> layout;
    if (node.op->execution.view) {
      const ValueId source = node.inputs[0];
      Vars types = {strided_type(graph.type(source).dtype(), shape(source), layouts[source].strides)};
      for (const ValueId input : std::span(node.inputs).subspan(1)) types.emplace_back(graph.type(input));
      layout = node.op->execution.view({*node.op, types, node.attrs}, shape(node.first_output));
    }
    if (layout) {
      bases[node.first_output] = bases[node.inputs[0]];
      layouts[node.first_output] = {layout->strides, layouts[node.inputs[0]].offset + layout->offset};
      continue;
    }
    for (const ValueId input : node.inputs) readers[bases[input]].push_back(&node);
  }
  for (const ValueId output : graph.outputs) is_output[bases[output]] = true;
}

}  // namespace spool::detail
