// A plain array of doubles for reference results. It shares no arithmetic with the library.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <limits>
#include <optional>
#include <random>
#include <spool/spool.hpp>

namespace spool::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

using Line = std::vector<double>;

struct Array {
  Shape shape;
  Line values;
  /// For a result whose type is not that of the operator's data.
  std::optional<DType> dtype;

  int rank() const { return static_cast<int>(shape.size()); }
  /// The place of an element in `values`. The index broadcasts: it may be longer, and axes of size 1 ignore it.
  std::size_t offset(const Shape& index) const;
  double operator()(const Shape& index) const { return values.at(offset(index)); }
  double& operator()(const Shape& index) { return values.at(offset(index)); }
  Array as(DType type) const { return {shape, values, type}; }
  Array reshaped(const Shape& other) const { return {other, values, dtype}; }
  Var var(DType type) const { return tensor<double>(values, shape).cast(dtype.value_or(type)); }
};

struct Arrays : std::vector<Array> {
  using std::vector<Array>::vector;
  Arrays(const Array& only) : std::vector<Array>(1, only) {}
};

Array array_of(const Var& x);

/// A copy of an index or a shape, with one entry replaced, or dropped.
Shape with(Shape index, int axis, std::int64_t value);
Shape without(Shape index, int axis);

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit);
Array generate(const Shape& shape, const std::function<double(const Shape&)>& element);
Array filled_with(const Shape& shape, double value);
Array uniform(std::mt19937& random, const Shape& shape, double low = -2, double high = 2);
Shape common_shape(const std::vector<Shape>& shapes);

/// Applies `f` to one element of each array, broadcasting.
Array elementwise(const Arrays& arrays, const std::function<double(const Line&)>& f);
/// The elements along `axis` through `index`.
Line line_through(const Array& x, int axis, const Shape& index);
/// Replaces each line along `axis` by one of the same length.
Array map_lines(const Array& x, int axis, const std::function<Line(Line)>& f);
/// Applies `f` to the elements that broadcast from each element of `kept`.
Array fold_to(const Array& x, const Shape& kept, const std::function<double(const Line&)>& f);
double total(const Line& line);
inline double average(const Line& line) { return total(line) / static_cast<double>(line.size()); }

/// The error allowed for a few roundings in a type, relative to 1 + |expected|.
double tolerance_of(DType dtype);

/// Empty if the two agree, or else the first disagreement. NaN matches NaN.
std::string disparity(const Var& actual, const Array& expected, double tolerance);
std::string disparity(const Var& actual, const Array& expected);
/// Of the elements alone, in row-major order.
std::string differs(const Var& actual, const Line& expected);
/// Of the types too.
std::string disparity(const Vars& actual, const Vars& expected, double tolerance);

/// The message of the Error that `action` throws.
doctest::String error_of(const std::function<void()>& action);

/// The gradient of the sum of `f` for each argument.
Vars gradients_of(const Function& f, const Vars& arguments);

/// Sets the threads while it lives.
class Threads {
 public:
  explicit Threads(int count) { set_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { set_threads(before_); }

 private:
  int before_ = threads();
};

}  // namespace spool::test
