#include "array.hpp"

#include <cmath>
#include <numeric>

namespace spool::test {
namespace {

std::size_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
}

}  // namespace

std::size_t Array::offset(const Shape& index) const {
  const std::int64_t* position = index.end() - shape.size();
  std::size_t place = 0;
  for (const std::int64_t size : shape) {
    place = place * size + (size == 1 ? 0 : *position);
    ++position;
  }
  return place;
}

Array array_of(const Var& x) { return {x.shape(), x.to_vector()}; }

Shape with(Shape index, int axis, std::int64_t value) {
  index[axis < 0 ? axis + std::ssize(index) : axis] = value;
  return index;
}

Shape without(Shape index, int axis) {
  index.erase((axis < 0 ? index.end() : index.begin()) + axis);
  return index;
}

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index(shape.size());
  for (std::size_t left = count_of(shape); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

Array generate(const Shape& shape, const std::function<double(const Shape&)>& element) {
  Array result{shape};
  for_each_index(shape, [&](const Shape& index) { result.values.push_back(element(index)); });
  return result;
}

Array filled_with(const Shape& shape, double value) { return {shape, Line(count_of(shape), value)}; }

Array uniform(std::mt19937& random, const Shape& shape, double low, double high) {
  Array result = filled_with(shape, 0);
  // Exact in float32, so that both float types see the same numbers.
  for (double& x : result.values) x = static_cast<float>(low + (high - low) * 0x1p-32 * static_cast<double>(random()));
  return result;
}

Shape common_shape(const std::vector<Shape>& shapes) {
  Shape common;
  for (const Shape& shape : shapes) {
    while (common.size() < shape.size()) common.insert(common.begin(), 1);
    std::int64_t* size = common.end() - shape.size();
    for (const std::int64_t own : shape) {
      if (own != 1) *size = own;
      ++size;
    }
  }
  return common;
}

Array elementwise(const Arrays& arrays, const std::function<double(const Line&)>& f) {
  std::vector<Shape> shapes;
  for (const Array& array : arrays) shapes.push_back(array.shape);
  Line elements(arrays.size());
  return generate(common_shape(shapes), [&](const Shape& index) {
    for (std::size_t i = 0; i < arrays.size(); ++i) elements[i] = arrays[i](index);
    return f(elements);
  });
}

Line line_through(const Array& x, int axis, const Shape& index) {
  Line line(x.shape[axis < 0 ? axis + x.rank() : axis]);
  for (std::int64_t i = 0; i < std::ssize(line); ++i) line[i] = x(with(index, axis, i));
  return line;
}

Array map_lines(const Array& x, int axis, const std::function<Line(Line)>& f) {
  Array result = x;
  for_each_index(with(x.shape, axis, 1), [&](const Shape& index) {
    const Line line = f(line_through(x, axis, index));
    for (std::int64_t i = 0; i < std::ssize(line); ++i) result(with(index, axis, i)) = line[i];
  });
  return result;
}

Array fold_to(const Array& x, const Shape& kept, const std::function<double(const Line&)>& f) {
  Array result = filled_with(kept, 0);
  std::vector<Line> groups(result.values.size());
  for_each_index(x.shape, [&](const Shape& index) { groups.at(result.offset(index)).push_back(x(index)); });
  std::transform(groups.begin(), groups.end(), result.values.begin(), f);
  return result;
}

double total(const Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

double tolerance_of(DType dtype) { return dtype == float64 ? 1e-12 : dtype == float32 ? 1e-5 : 0; }

std::string disparity(const Var& actual, const Array& expected, double tolerance) {
  if (actual.shape() != expected.shape) {
    return fmt::format("shape {}, expected {}", to_string(actual.shape()), to_string(expected.shape));
  }
  const Line values = actual.to_vector();
  if (values.size() != expected.values.size()) return fmt::format("expected {} elements", expected.values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double got = values[i], wanted = expected.values[i];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted))) continue;
    return fmt::format("{} element {} is {}, expected {}", to_string(actual.dtype()), i, got, wanted);
  }
  return "";
}

std::string disparity(const Var& actual, const Array& expected) {
  return disparity(actual, expected, tolerance_of(actual.dtype()));
}

std::string differs(const Var& actual, const Line& expected) { return disparity(actual, {actual.shape(), expected}); }

std::string disparity(const Vars& actual, const Vars& expected, double tolerance) {
  if (actual.size() != expected.size()) return fmt::format("{} results, expected {}", actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const std::string problem = actual[i].dtype() == expected[i].dtype()
                                    ? disparity(actual[i], array_of(expected[i]), tolerance)
                                    : "the types differ";
    if (!problem.empty()) return fmt::format("result {}: {}", i, problem);
  }
  return "";
}

doctest::String error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

Vars gradients_of(const Function& f, const Vars& arguments) {
  const Pullback pullback = vjp(f, arguments);
  return pullback.pull({ones_like(pullback.values[0])});
}

}  // namespace spool::test
