#include "nn/moments.hpp"

#include "tensor/elements.hpp"

namespace spool::detail {

Var unit_for(const Var& size, double epsilon) {
  const double large = by_float_type(size.dtype(), 0x1p50, 0x1p400);
  const double step = by_float_type(size.dtype(), 0x1p80, 0x1p600);
  const Var unit = where(size > large, 1 / step, ones_like(size));
  return epsilon * large * large > 0x1p20 ? unit : where(size > 0 && size < 0x1p10 / large, step, unit);
}

Moments::Moments(const Var& x, const Axes& axes, double epsilon) {
  // Subtracting one of the elements is exact where the values are nearly equal. That element is taken by a sum over a
  // slice, which gives 0 for an empty axis.
  const Var fixed = stop_gradient(x);
  Var corner = fixed;
  for (const std::int64_t axis : axes) corner = slice(corner, static_cast<int>(axis), 0, 1);
  const Var first = sum(corner, axes, true), differences = fixed - first;
  const Var shift = spool::mean(differences, axes, true);
  centre = first + where(abs(shift) < std::numeric_limits<double>::infinity(), shift, 0);
  unit = unit_for(sum(abs(differences), axes, true), epsilon);
  scaled = x * unit - centre * unit;
  offset = spool::mean(scaled, axes, true);
  scaled_variance = max({spool::mean(square(scaled), axes, true) - square(offset), zeros({}, x.dtype())}, Ties::first);
}

}  // namespace spool::detail
