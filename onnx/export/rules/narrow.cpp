// Narrow weights, as the DequantizeLinear and Cast nodes that other runtimes expect.
#include "export/rule.hpp"

namespace spool::detail::exporting {
namespace {

// ONNX has a scale for the whole tensor, for each position along one axis, or for blocks along one axis.
Outputs export_dequantize(const Export& node) {
  const Shape& sizes = node.shape();
  if (node.dtype(1) != float32 || size_of(node.dtype()) != 1 || !is_known(sizes) || !is_known(node.shape(1)))
    return lowered(node);
  const Shape scales = concatenated(Shape(sizes.size() - node.rank(1), 1), node.shape(1));
  Axes varying, shorter;
  for (std::int64_t axis = 0; axis < node.rank(); ++axis) {
    if (scales[axis] != 1) varying.push_back(axis);
    if (scales[axis] != sizes[axis]) shorter.push_back(axis);
  }
  const auto as_onnx = [&](const Shape& shape, Attrs attrs) {
    Vars inputs = node.from(0);
    for (Var& part : std::span(inputs).subspan(1)) {
      if (dims(part) != shape) part = is_constant(part) ? Var(tensor_of(part).reshaped(shape)) : reshape(part, shape);
    }
    return node.as("DequantizeLinear", inputs, std::move(attrs));
  };
  if (varying.empty()) return as_onnx({}, {});
  if (varying.size() == 1 && scales[varying[0]] == sizes[varying[0]])
    return as_onnx({sizes[varying[0]]}, {{"axis", varying[0]}});
  if (shorter.size() != 1) return lowered(node);
  const std::int64_t block = scales[shorter[0]] == 1 ? sizes[shorter[0]] : node.integer("block_size");
  return as_onnx(scales, {{"axis", shorter[0]}, {"block_size", block}});
}

}  // namespace

Rules narrow_rules() {
  return {
      {"Dequantize", export_dequantize}, {"NarrowGather", lowered}, {"NarrowMatMul", lowered}, {"Quantize", lowered}};
}

}  // namespace spool::detail::exporting
