#include <spool/control.hpp>
#include <spool/interpolation.hpp>
#include <spool/ops/index.hpp>

#include "control/subgraphs.hpp"
#include "dispatch/provenance.hpp"

namespace spool {
namespace detail {
namespace {

Var rows_between(const Var& x, std::int64_t first, std::int64_t end) { return slice(x, 0, first, end); }
Var without_first(const Var& x) { return rows_between(x, 1, dims(x)[0]); }
Var without_last(const Var& x) { return rows_between(x, 0, -1); }

// Solves a tridiagonal system by elimination without pivots. Each argument has a row for each equation.
Var solve_tridiagonal(const Var& below, const Var& diagonal, const Var& above, const Var& right) {
  const auto eliminate = [](const Var& last_above, const Var& last_right, const Var& b, const Var& d, const Var& a,
                            const Var& r) {
    const Var pivot = d - b * last_above, next_above = a / pivot, next_right = (r - b * last_right) / pivot;
    return Vars{next_above, next_right, next_above, next_right};
  };
  const auto substitute = [](const Var& next, const Var& a, const Var& r) {
    const Var x = r - a * next;
    return Vars{x, x};
  };
  const Var zero = zeros_like(right[0]);
  const Vars upper = scan(eliminate, {zeros_like(above[0]), zero}, {below, diagonal, above, right}).stacked;
  return scan(substitute, {zero}, upper, {.reverse = true}).stacked[0];
}

// The spline's slope at each knot, from the widths of the intervals and the slopes of their chords. At each end, the
// third derivative is continuous too. With two or three knots that leaves a line or a parabola.
Var spline_slopes(const Var& widths, const Var& chords) {
  const std::int64_t intervals = dims(widths)[0];
  if (intervals == 1) return concat({chords, chords});
  const Var left = without_last(widths), right = without_first(widths);
  const Var weighted = right * without_last(chords) + left * without_first(chords);
  if (intervals == 2) {
    const Var middle = weighted / (left + right);
    return concat({2 * without_last(chords) - middle, middle, 2 * without_first(chords) - middle});
  }
  struct End {
    Var own, neighbour, right;
  };
  const auto end_at = [&](std::int64_t outer, std::int64_t inner) -> End {
    const Var h = rows_between(widths, outer, outer + 1), k = rows_between(widths, inner, inner + 1);
    return {k, h + k, ((3 * h + 2 * k) * k * chords[outer] + h * h * chords[inner]) / (h + k)};
  };
  const End first = end_at(0, 1), last = end_at(intervals - 1, intervals - 2);
  const Var none = zeros_like(first.own);
  return solve_tridiagonal(concat({none, right, last.neighbour}), concat({first.own, 2 * (left + right), last.own}),
                           concat({first.neighbour, left, none}), concat({first.right, 3 * weighted, last.right}));
}

bool is_plain_constant(const Var& x) {
  return is_plain(x) && !is_abstract(tensor_of(x)) && !cell_of(x) && !has_provenance(tensor_of(x));
}

}  // namespace
}  // namespace detail

using namespace detail;

Interpolant::Interpolant(const Var& knots, const Var& values, Interpolation kind)
    : terms_(kind == Interpolation::cubic ? 4 : 2) {
  if (!is_float(knots.dtype()) || knots.rank() != 1 || !is_known(dims(knots)) || dims(knots)[0] < 2) {
    fail("Interpolant: the knots are {}, but must be a float vector with a fixed length of at least 2",
         describe(knots.dtype(), dims(knots)));
  }
  if (values.dtype() != knots.dtype() || values.rank() == 0 || dims(values)[0] != dims(knots)[0]) {
    fail("Interpolant: the values are {}, but must be {} with a row for each of the {} knots",
         describe(values.dtype(), dims(values)), knots.dtype(), dims(knots)[0]);
  }
  // A constant table is worked out now, and not again in each run of a graph.
  const bool is_constant = is_plain_constant(knots) && is_plain_constant(values);
  const Scoped interpreters(context.top, is_constant ? nullptr : context.top);

  const Var gaps = without_first(knots) - without_last(knots);
  knots_ = checked(knots, gaps > 0 && gaps < std::numeric_limits<double>::infinity(),
                   "Interpolant: the knots must be finite and rise strictly");
  const Var widths = with_example_rank(without_first(knots_) - without_last(knots_), values.rank() - 1);
  const Var chords = (without_first(values) - without_last(values)) / widths;
  // The sum makes a copy, so a later write to the table's memory cannot leave the terms at odds with each other.
  coefficients_ = {without_last(values) + 0, chords};
  if (kind == Interpolation::cubic) {
    const Var slopes = spline_slopes(widths, chords), start = without_last(slopes);
    const Var excess = (start + without_first(slopes) - 2 * chords) / widths;
    coefficients_ = {coefficients_[0], start, (chords - start) / widths - excess, excess / widths};
  }
  if (!is_constant || values.rank() != 1) return;
  plain_knots_ = knots_.to_vector();
  for (const Var& term : coefficients_) plain_coefficients_.push_back(term.to_vector());
}

// A binary search whose steps do not depend on the data. A NaN is in the first interval.
Var Interpolant::interval_of(const Var& x) const {
  const Var knots = stop_gradient(knots_);
  Var first = filled(0, int64, settled(shape_of(x)));
  for (std::int64_t left = dims(knots)[0] - 1; left > 1; left -= left / 2) {
    const Var middle = first + left / 2;
    first = where(x >= gather(knots, middle), middle, first);
  }
  return first;
}

Var Interpolant::operator()(const Var& x) const {
  if (x.dtype() != knots_.dtype()) fail("Interpolant: x is {}, but the knots are {}", x.dtype(), knots_.dtype());
  const Var interval = interval_of(x), start = gather(knots_, interval), end = gather(knots_, interval + 1);
  Var offset = where(x < start, start, where(x > end, end, x)) - start;
  while (offset.rank() < x.rank() + coefficients_[0].rank() - 1) offset = unsqueeze(offset, {-1});
  Var value = gather(coefficients_.back(), interval);
  for (std::size_t k = terms_ - 1; k-- > 0;) value = value * offset + gather(coefficients_[k], interval);
  return value;
}

Interpolant::Piece Interpolant::piece_at(const Real& x) const {
  if (coefficients_[0].rank() != 1) fail("Interpolant: a scalar needs a table of single numbers: pass a Var");
  Piece piece;
  if (!plain_knots_.empty() && !x.is_traced()) {
    const auto above = std::upper_bound(plain_knots_.begin() + 1, plain_knots_.end() - 1, x.value());
    piece = {above[-1], above[0], {}};
    for (std::size_t k = 0; k < terms_; ++k)
      piece.coefficients[k] = plain_coefficients_[k][above - plain_knots_.begin() - 1];
    return piece;
  }
  const Var interval = interval_of(pack(x.is_traced() ? x : Real(x.value()), knots_.dtype()));
  piece = {unpack(gather(knots_, interval))[0], unpack(gather(knots_, interval + 1))[0], {}};
  for (std::size_t k = 0; k < terms_; ++k) piece.coefficients[k] = unpack(gather(coefficients_[k], interval))[0];
  return piece;
}

}  // namespace spool
