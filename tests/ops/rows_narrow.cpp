#include <cmath>

#include "table.hpp"

namespace spool::test {
namespace {

Input stored(const Shape& shape, DType dtype) { return indices(shape, dtype == uint8 ? 0 : -4, 5, dtype); }

// `parts` are the elements, the scale and any zero point. An axis of the scale with a size of its own has blocks.
Array dequantized(In parts, std::int64_t block) {
  return generate(parts[0].shape, [&](const Shape& index) {
    Shape own = index;
    for (int back = 1; back <= parts[1].rank(); ++back) {
      if (block > 0 && parts[1].shape.end()[-back] != parts[0].shape.end()[-back]) own.end()[-back] /= block;
    }
    return (parts[0](index) - (parts.size() > 2 ? parts[2](own) : 0)) * parts[1](own);
  });
}

Row dequantize_row(std::vector<Input> inputs, std::int64_t block = 0, std::vector<Shape> bad_shapes = {}) {
  const auto reference = [block](In x) { return dequantized(x, block); };
  return direct("Dequantize", {{"block_size", block}}, std::move(inputs), reference, std::move(bad_shapes));
}

Row narrow_product_row(std::vector<Input> inputs, std::int64_t block = 0, std::vector<Shape> bad_shapes = {}) {
  const auto reference = [block](In x) {
    const Array b = dequantized({x.begin() + 1, x.end()}, block);
    return generate(with(x[0].shape, -1, b.shape[1]), [&](const Shape& index) {
      double sum = 0;
      for (std::int64_t k = 0; k < b.shape[0]; ++k) sum += x[0](with(index, -1, k)) * b({k, index.back()});
      return sum;
    });
  };
  return direct("NarrowMatMul", {{"block_size", block}}, std::move(inputs), reference, std::move(bad_shapes));
}

Row narrow_gather_row(std::vector<Input> inputs, std::int64_t block = 0) {
  const auto reference = [block](In x) {
    Arrays parts = x;
    parts.erase(parts.begin() + 1);
    const Array table = dequantized(parts, block);
    return generate(detail::concatenated(x[1].shape, {table.shape[1]}), [&](const Shape& index) {
      const auto row = static_cast<std::int64_t>(x[1](without(index, -1)));
      return table({row < 0 ? row + table.shape[0] : row, index.back()});
    });
  };
  return direct("NarrowGather", {{"block_size", block}}, std::move(inputs), reference);
}

Row quantize_row(DType dtype, double low, double high) {
  const auto f = [](X x, X zero_point) { return applied("Quantize")({stop_gradient(x), zero_point}); };
  const auto reference = [=](In x) {
    return elementwise(x, [=](const Line& v) { return std::clamp(std::nearbyint(v[0]) + v[1], low, high); }).as(dtype);
  };
  return {"Quantize", f, {data({kN, 3}, -300, 300), stored({3}, dtype)}, reference, {{2, 4}}};
}

}  // namespace

Rows narrow_rows() {
  const auto scales = [](const Shape& shape) { return data(shape, 0.05, 0.3); };
  return {
      dequantize_row({stored({kN, 3}, int8), scales({3})}, 0, {{2, 3}, {2}}),
      dequantize_row({stored({kN, 7}, uint8), scales({kN, 3}), stored({kN, 3}, uint8)}, 3),
      dequantize_row({stored({kN}, bfloat16), scales({})}),
      narrow_product_row({data({kN, 3}), stored({3, 4}, int8), scales({4})}, 0, {{2, 4}}),
      narrow_product_row({data({2, 1, 7}), stored({7, kN}, uint8), scales({2, kN}), stored({2, kN}, uint8)}, 4),
      narrow_product_row({data({3}), stored({3, 7}, int8), scales({3, 4}), stored({3, 4}, int8)}, 2),
      narrow_product_row({data({2, kN}), stored({kN, 3}, float16), scales({})}),
      narrow_gather_row({stored({4, 3}, int8), indices({kN}, -4, 4), scales({4, 1})}),
      narrow_gather_row({stored({7, 3}, uint8), indices({2, kN}, 0, 7), scales({2, 3}), stored({2, 3}, uint8)}, 4),
      quantize_row(int8, -128, 127),
      quantize_row(uint8, 0, 255),
  };
}

}  // namespace spool::test
