#include "tensors/json_tensor.hpp"

#include <cmath>

#include "tensor/dims.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {
namespace {

template <Element T>
T read_element(Json json) {
  if constexpr (std::is_same_v<T, bool>) {
    return json.flag();
  } else if constexpr (std::is_same_v<T, double>) {
    return json.number();
  } else if constexpr (std::is_same_v<T, float>) {
    return narrowed(json.number());
  } else {
    const std::int64_t value = json.integer();
    if (!std::in_range<T>(value)) fail("{} does not fit {}", value, dtype_of<T>);
    return static_cast<T>(value);
  }
}

// Calls `each` on the values that lie `shape.size() - axis` lists deep, after checking those lists' lengths.
template <class Each>
void for_each_leaf(Json json, const Shape& shape, std::size_t axis, const Each& each) {
  if (axis == shape.size()) return each(json);
  const auto rows = json.elements();
  if (std::cmp_not_equal(rows.size(), shape[axis])) {
    fail("the lists along axis {} differ in length: {} and {}", axis, shape[axis], rows.size());
  }
  for (const Json row : rows) for_each_leaf(row, shape, axis + 1, each);
}

// Fills a tensor from lists that are nested as `nesting` says.
Tensor read_elements(Json json, const Shape& nesting, DType dtype, const Shape& shape) {
  Tensor tensor = allocate(dtype, shape);
  visit(dtype, [&]<class T>(T) {
    std::size_t i = 0;
    for_each_leaf(json, nesting, 0, [&](Json leaf) {
      elements<T>(tensor)[i] = within([&] { return text("element {}", i); }, [&] { return read_element<T>(leaf); });
      ++i;
    });
  });
  return tensor;
}

Tensor read_nested(Json json, const Port& port) {
  Shape nesting;
  for (Json first = json; first.is_array(); first = *first.elements()) {
    nesting.push_back(static_cast<Dim>(first.elements().size()));
    if (nesting.back() == 0) break;
  }
  // The first rows alone could claim more memory than there is.
  for_each_leaf(json, nesting, 0, [](Json) {});
  // An empty list cannot show the sizes inside it.
  Shape shape = nesting;
  const bool empty = !nesting.empty() && nesting.back() == 0;
  while (empty && shape.size() < port.shape.size()) shape.push_back(port.shape[shape.size()].fixed());
  return read_elements(json, nesting, port.dtype, shape);
}

}  // namespace

float narrowed(double value) {
  const auto narrow = static_cast<float>(value);
  if (std::isinf(narrow) && !std::isinf(value)) fail("{} does not fit float32", value);
  return narrow;
}

DType read_dtype(Json json) {
  const std::optional<DType> dtype = parse_dtype(json.string());
  if (!dtype) json.mismatch("float32, float64, int32, int64 or bool");
  return *dtype;
}

Shape read_integers(Json json) {
  Shape integers;
  for (const Json element : json.elements()) integers.push_back(element.integer());
  return integers;
}

Shape read_shape(Json json) {
  for (const Json element : json.elements()) {
    if (element.integer() < 0) element.mismatch("a size of 0 or more");
  }
  return read_integers(json);
}

Tensor read_data(Json object, DType dtype, const Shape& shape) {
  return read_field(object, "data", [&](Json data) {
    const Dim count = product(shape);
    if (std::cmp_not_equal(data.elements().size(), count)) {
      fail("shape {} needs a flat list of {} values, but got {}", shape, count, data.elements().size());
    }
    return read_elements(data, {count}, dtype, shape);
  });
}

Tensor read_argument(Json json, const Port& port) {
  if (!json.is_object()) return read_nested(json, port);
  json.allow_only({"dtype", "shape", "data"});
  const DType dtype = json.find("dtype") ? read_field(json, "dtype", read_dtype) : port.dtype;
  return read_data(json, dtype, read_field(json, "shape", read_shape));
}

}  // namespace spool::detail
