// The operator table. A row says how to call an operator and what it should give; table_test.cpp does the rest.
#pragma once

#include "array.hpp"
#include "core/builtins.hpp"

namespace spool::test {

using detail::Attrs;

/// A size that a row works for whatever it is. The tests also try 0, 1 and one that overflows a vector register.
inline constexpr std::int64_t kN = 5;

struct Input {
  Shape shape;
  /// Elements are drawn from [low, high). For integer data they are then scaled by four and truncated.
  double low = -2;
  double high = 2;
  /// Empty for data, which takes each type that the operator allows.
  std::optional<DType> dtype;
  /// The elements of an input that decides shapes. They are the same for a whole batch.
  std::optional<Line> fixed;
  /// Added to the diagonal of the last two axes.
  double diagonal = 0;
};

inline Input data(const Shape& shape, double low = -2, double high = 2) { return {shape, low, high}; }
inline Input positive(const Shape& shape) { return data(shape, 0.5, 2); }
inline Input indices(const Shape& shape, double low, double high, DType dtype = int64) {
  return {shape, low, high, dtype};
}
inline Input mask(const Shape& shape) { return {shape, -1, 1, boolean}; }
inline Input integers(const Line& values) { return {.shape = {std::ssize(values)}, .dtype = int64, .fixed = values}; }
/// Matrices that are diagonally dominant, so regular, and positive definite once made symmetric.
inline Input dominant(const Shape& shape) { return {.shape = shape, .low = -1, .high = 1, .diagonal = 4}; }

using In = const Arrays&;
using X = const Var&;
using Reference = std::function<Arrays(In)>;

struct Row {
  std::string op;
  Function f;
  std::vector<Input> inputs;
  Reference reference;
  /// Shapes for the first inputs that the operator must refuse.
  std::vector<Shape> bad_shapes;
  /// For a row that applies more operators than its own, some of which take only floats.
  bool floats_only = false;
};
using Rows = std::vector<Row>;

/// Applies the operator of that name.
Function applied(const std::string& op, const Attrs& attrs = {}, std::size_t outputs = 1);

/// A row that applies its operator directly.
inline Row direct(const std::string& op, const Attrs& attrs, std::vector<Input> inputs, Reference reference,
                  std::vector<Shape> bad_shapes = {}) {
  return {op, applied(op, attrs), std::move(inputs), std::move(reference), std::move(bad_shapes)};
}

Rows pointwise_rows();
Rows reduction_rows();
Rows movement_rows();
Rows linalg_rows();
Rows nn_rows();
Rows control_rows();
Rows narrow_rows();

/// One set of inputs for a row.
struct Sample {
  Arrays arrays;
  Vars vars;
};
Sample draw(const Row& row, DType dtype, std::int64_t n = kN, unsigned seed = 1);

const Rows& table();
const detail::OpDef& definition_of(const Row& row);

inline constexpr DType kTypes[] = {float64, float32, int64, int32, boolean};
inline constexpr std::int64_t kSizes[] = {kN, 0, 1, 37};
bool takes(const Row& row, DType dtype);
/// GPUs and export as C refuse such a row.
inline bool has_narrow_input(const Row& row) {
  return std::ranges::any_of(row.inputs, [](const Input& input) { return input.dtype && is_narrow(*input.dtype); });
}
/// Whether the operator decides what to do by a value, for which the host has to wait.
inline bool reads_values(const Row& row) {
  return row.op == "If" || row.op == "While" || row.op == "Check" || row.op.starts_with("Odeint");
}

using Positions = std::vector<std::size_t>;
Positions floats_among(const Vars& vars);
Vars pick(const Vars& vars, const Positions& positions);
Vars replaced(Vars vars, const Positions& positions, const Vars& values);

/// One number that depends on all the float results.
Var loss_of(const Vars& results);
Vars loss_gradients(const Function& f, const Vars& arguments, const Positions& tracked);
/// For each float argument.
Function gradient_function(const Function& f);
/// The results of a row, and then the gradients of their loss.
Function with_loss_gradients(const Row& row);

/// The same elements in column-major order, with gaps between them, and running backwards.
Vars strided_copies(const Var& x);

/// Calls `check` for each row, and reports a failure or an exception under the row's name.
void for_each_row(const std::function<void(const Row&)>& check);

}  // namespace spool::test
