// A function through a table of values, such as a measured input of a differential equation.
#pragma once

#include <array>
#include <spool/operand.hpp>
#include <spool/real.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The pieces between the knots.
enum class Interpolation {
  /// Straight lines.
  linear,
  /// A spline with two continuous derivatives. Its ends are not-a-knot, as in SciPy's CubicSpline.
  cubic,
};

/// Beyond the first and the last knot it holds their values. A lookup takes time in proportion to the logarithm of the
/// table's length. Derivatives reach the point, the values and the knots.
class Interpolant {
 public:
  /// `knots` is a float vector of a fixed length, at least 2, that rises strictly. `values` has the same type, and a
  /// row for each knot along its first axis. Throws otherwise.
  Interpolant(const Var& knots, const Var& values, Interpolation kind = Interpolation::linear);
  /// The same as float64.
  Interpolant(const std::vector<double>& knots, const std::vector<double>& values,
              Interpolation kind = Interpolation::linear)
      : Interpolant(tensor(knots), tensor(values), kind) {}

  /// A row for each element of `x`, which has the knots' type.
  Var operator()(const Var& x) const;

  /// The same on a double, a Real or a Dual, for a table whose rows are single numbers.
  template <class T>
  requires std::is_arithmetic_v<T> || detail::Differentiable<T>
  auto operator()(const T& x) const {
    using Result = std::conditional_t<std::is_arithmetic_v<T>, double, T>;
    using scalars::where;
    const Piece piece = piece_at(detail::primal(x));
    const auto as_result = [](const Real& number) -> Result {
      if constexpr (detail::RealBased<T>)
        return number;
      else
        return number.value();
    };
    const Result start = as_result(piece.start), end = as_result(piece.end);
    const Result offset = where(x < start, start, where(x > end, end, Result(x))) - start;
    Result value = as_result(piece.coefficients[terms_ - 1]);
    for (std::size_t k = terms_ - 1; k-- > 0;) value = value * offset + as_result(piece.coefficients[k]);
    return value;
  }

 private:
  /// A polynomial in the distance from `start`, with the constant term first.
  struct Piece {
    Real start, end;
    std::array<Real, 4> coefficients;
  };

  Var interval_of(const Var& x) const;
  Piece piece_at(const Real& x) const;

  std::size_t terms_;
  Var knots_;
  /// For each term, its coefficient in each interval.
  Vars coefficients_;
  /// The same as numbers, if the table is a vector that nothing tracks or traces. Otherwise empty.
  std::vector<double> plain_knots_;
  std::vector<std::vector<double>> plain_coefficients_;
};

}  // namespace spool
SPOOL_API_END
