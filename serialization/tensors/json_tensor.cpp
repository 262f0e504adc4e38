#include "tensors/json_tensor.hpp"

#include <cmath>

#include "files/limits.hpp"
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
  } else if constexpr (Half<T>) {
    const T value = to_half<T>(json.number());
    if (std::isinf(to_float(value)) && !std::isinf(json.number()))
      fail("{} does not fit {}", json.number(), dtype_of<T>);
    return value;
  } else {
    const std::int64_t value = json.integer();
    if (!std::in_range<T>(value)) fail("{} does not fit {}", value, dtype_of<T>);
    return static_cast<T>(value);
  }
}

// Calls `each` on the values that lie `shape.size()` lists deep, after checking those lists' lengths.
template <class Each>
void for_each_leaf(Json json, const Shape& shape, const Each& each) {
  // The unvisited elements of each list that encloses the current value.
  std::vector<Json::Children<Json>> lists;
  const auto place = [&] {
    std::string indices;
    for (std::size_t axis = 0; axis < lists.size(); ++axis)
      indices += text("[{}]", shape[axis] - lists[axis].size() - 1);
    return indices;
  };
  for (;;) {
    if (lists.size() == shape.size()) {
      each(json);
    } else {
      const std::size_t axis = lists.size();
      const Json::Children<Json> rows = within(place, [&] { return json.elements(); });
      if (std::cmp_not_equal(rows.size(), shape[axis])) {
        fail("{}: the lists along axis {} differ in length: {} and {}", place(), axis, shape[axis], rows.size());
      }
      lists.push_back(rows);
    }
    while (!lists.empty() && lists.back().size() == 0) lists.pop_back();
    if (lists.empty()) return;
    json = *lists.back();
    ++lists.back();
  }
}

// Fills a tensor from lists that are nested as `nesting` says.
Tensor read_elements(Json json, const Shape& nesting, DType dtype, const Shape& shape) {
  Tensor tensor = allocate(dtype, shape);
  visit_any(dtype, [&]<class T>(T) {
    std::size_t i = 0;
    for_each_leaf(json, nesting, [&](Json leaf) {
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
  check_rank(nesting.size());
  // Checks every list's length before allocating, because the first rows alone could imply a huge tensor.
  for_each_leaf(json, nesting, [](Json) {});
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
  if (dtype) return *dtype;
  const std::vector<std::string> names = type_names();
  fail("unknown type \"{}\"{}; the types are: {}", json.string(), suggestion(json.string(), names), join(names));
}

Shape read_integers(Json json) {
  Shape integers;
  for (const Json element : json.elements()) integers.push_back(element.integer());
  return integers;
}

void check_rank(std::size_t axes) { require_within(&FileLimits::rank, static_cast<std::int64_t>(axes), "it"); }

Shape read_shape(Json json) {
  check_rank(json.elements().size());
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
