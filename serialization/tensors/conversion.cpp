#include "tensors/conversion.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/elements.hpp"
#include "tensors/json_tensor.hpp"

namespace spool::detail {
namespace {

// As in JSON, 3.0 is accepted as 3, unless it is so large that the float may have lost digits.
Tensor whole_numbers(const Tensor& floats) {
  const double first_inexact = by_float_type(floats.dtype(), 0x1p24, 0x1p53);
  for (const double value : floats.to_vector()) {
    if (value != std::trunc(value)) fail("expected integers, but got {}", value);
    if (std::abs(value) >= first_inexact)
      fail("{} is too large for a {} to hold as an exact integer", value, floats.dtype());
  }
  return floats.cast(int64);
}

}  // namespace

Tensor adapted(const Tensor& array, DType dtype) {
  const DType from = array.dtype();
  if (from == dtype || from == boolean || dtype == boolean) return array;
  if (is_narrow(from)) return adapted(array.cast(widened(from)), dtype);
  if (is_float(from) && !is_float(widened(dtype))) return adapted(whole_numbers(array), dtype);
  Tensor converted = array.cast(dtype);
  if (is_float(from) && is_half(dtype)) {
    const std::vector<double> given = array.to_vector(), held = converted.to_vector();
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (std::isinf(held[i]) && !std::isinf(given[i])) fail("{} does not fit {}", given[i], dtype);
    }
  } else if (from == float64) {
    const Tensor dense = array.to(Device()).contiguous();
    for (const double value : dense.data<double>()) narrowed(value);
  } else if (!is_float(from)) {
    const std::vector<std::int64_t> given = array.to_vector<std::int64_t>();
    const auto lost = std::mismatch(given.begin(), given.end(), converted.to_vector<std::int64_t>().begin()).first;
    if (lost != given.end()) fail("{} does not fit {}", *lost, dtype);
  }
  return converted;
}

}  // namespace spool::detail
