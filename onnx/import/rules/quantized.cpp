// Quantised models. Their sums of integers are exact, as ONNX specifies, though floats compute them.
#include <spool/ops.hpp>

#include "import/rule.hpp"
#include "import/rules/windows.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::onnx {
namespace {

// float32 holds any sum of this many products of two differences of bytes.
constexpr Dim kMaxExactTerms = 256;

const Var& bytes_at(const OnnxNode& node, std::size_t i) {
  if (node[i].dtype() != int8 && node[i].dtype() != uint8)
    fail("input {} is {}, but must be int8 or uint8", i, node[i].dtype());
  return node[i];
}

// Not defined() if it is absent, or is known to be all zeros.
Var zero_point_at(const OnnxNode& node, std::size_t i) {
  if (!node.has_input(i)) return {};
  const std::optional<Tensor> known = node.known(i);
  return known && std::ranges::count(known->to_vector(), 0) == known->size() ? Var() : node[i];
}

// One value for a whole tensor as a scalar, and a vector so that it broadcasts along `axis` of `x`.
Var along(const Var& values, const Var& x, std::int64_t axis) {
  if (!values.defined() || values.rank() != 1) return values;
  if (dims(values)[0] == 1) return squeeze(values, {0});
  return unsqueeze(values, axis_range(1, x.rank() - OnnxNode::resolve(axis, x.rank())));
}

Var centred(const Var& x, const Var& zero_point, DType dtype) {
  return zero_point.defined() ? cast(x, dtype) - cast(zero_point, dtype) : cast(x, dtype);
}

Results import_dequantize(OnnxNode& node) {
  const Var& x = node[0];
  const std::int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  const Var y = dequantize(x, block > 0 ? node.literal(1) : along(node.literal(1), x, axis), block,
                           block > 0 ? zero_point_at(node, 2) : along(zero_point_at(node, 2), x, axis));
  return node.integer("output_dtype", 0) == 0 ? y : cast(y, node.dtype("output_dtype"));
}

Results import_quantize(OnnxNode& node) {
  node.ignore("saturate");  // It concerns only the 8-bit floats.
  const Var& x = node[0];
  const std::int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  const auto for_each_element = [&](const Var& values) {
    if (block <= 0 || values.rank() == 0) return along(values, x, axis);
    const int resolved = static_cast<int>(OnnxNode::resolve(axis, x.rank()));
    return gather(values, arange(extent(x, resolved)) / block, resolved);
  };
  const DType stated = node.integer("output_dtype", 0) == 0 ? uint8 : node.dtype("output_dtype");
  const DType precision = node.integer("precision", 0) == 0 ? node[1].dtype() : node.dtype("precision");
  const Var zero_point = node.has_input(2) ? for_each_element(node[2]) : Var(zeros({}, stated));
  return op<"Quantize">({cast(x, precision) / cast(for_each_element(node.literal(1)), precision), zero_point});
}

Results import_dynamic_quantize(OnnxNode& node) {
  const Var& x = node[0];
  const Var low = min(reduce_min(x), 0), high = max(reduce_max(x), 0);
  const Var scale = where(high == low, 1, (high - low) / 255);
  const Var zero_point = op<"Quantize">({-low / scale, zeros({}, uint8)});
  return Vars{op<"Quantize">({x / scale, zero_point}), scale, zero_point};
}

Var integer_product(const Var& a, const Var& b, Var a_zero, Var b_zero) {
  a_zero = along(a_zero, a, -2);
  b_zero = along(b_zero, b, -1);
  const Dim depth = b.rank() == 2 ? dims(b)[0] : 0;
  if (!is_known(depth) || depth == 0)
    return cast(cast(matmul(centred(a, a_zero, float64), centred(b, b_zero, float64)), int64), int32);
  const Var rows = centred(a, a_zero, float32);
  Var total;
  for (Dim first = 0; first < depth; first += kMaxExactTerms) {
    Vars inputs = {slice(rows, -1, first, first + kMaxExactTerms), slice(b, 0, first, first + kMaxExactTerms)};
    if (b_zero.defined()) inputs.insert(inputs.end(), {filled(1, float32, shape_of(b_zero)), b_zero});
    const Var part = cast(builtin<"NarrowMatMul">()(inputs), int32);
    total = total.defined() ? total + part : part;
  }
  return total;
}

Var integer_convolution(OnnxNode& node, const Var& x, const Var& w, const Var& x_zero, const Var& w_zero) {
  const Dim terms = w.rank() > 0 ? product(dims(w), 1, w.rank()) : 0;
  const DType dtype = is_known(terms) && terms <= kMaxExactTerms ? float32 : float64;
  const Var sums = op<"Conv">({centred(x, along(x_zero, x, 1), dtype), centred(w, along(w_zero, w, 0), dtype)},
                              convolution_attributes(node));
  // The faster ways to convolve do not keep to whole numbers.
  return cast(cast(round(sums), int64), int32);
}

Results import_integer_product(OnnxNode& node) {
  return integer_product(bytes_at(node, 0), bytes_at(node, 1), zero_point_at(node, 2), zero_point_at(node, 3));
}

Results import_integer_convolution(OnnxNode& node) {
  return integer_convolution(node, bytes_at(node, 0), bytes_at(node, 1), zero_point_at(node, 2),
                             zero_point_at(node, 3));
}

Results import_linear_product(OnnxNode& node) {
  const Var sums =
      integer_product(bytes_at(node, 0), bytes_at(node, 3), zero_point_at(node, 2), zero_point_at(node, 5));
  const Var scale =
      along(node.literal(1), sums, -2) * along(node.literal(4), sums, -1) / along(node.literal(6), sums, -2);
  return op<"Quantize">({cast(sums, scale.dtype()) * scale, along(node[7], sums, -2)});
}

Results import_linear_convolution(OnnxNode& node) {
  Var sums =
      integer_convolution(node, bytes_at(node, 0), bytes_at(node, 3), zero_point_at(node, 2), zero_point_at(node, 5));
  if (node.has_input(8)) sums += along(node[8], sums, 1);
  const Var scale = along(node.literal(1), sums, 1) * along(node.literal(4), sums, 1) / along(node.literal(6), sums, 1);
  return op<"Quantize">({cast(sums, scale.dtype()) * scale, along(node[7], sums, 1)});
}

}  // namespace

Rules quantized_rules() {
  constexpr std::string_view kRounds = "A gradient through it is an error";
  return {
      {"ConvInteger", {2, 4}, import_integer_convolution},
      {"DequantizeLinear", {2, 3}, import_dequantize, "From `int8`, `uint8` and `int32`"},
      {"DynamicQuantizeLinear", {1}, import_dynamic_quantize, kRounds},
      {"MatMulInteger", {2, 4}, import_integer_product},
      {"QLinearConv", {8, 9}, import_linear_convolution},
      {"QLinearMatMul", {8}, import_linear_product},
      {"QuantizeLinear", {2, 3}, import_quantize, "To `int8` and `uint8`. A gradient through it is an error"},
  };
}

}  // namespace spool::detail::onnx
