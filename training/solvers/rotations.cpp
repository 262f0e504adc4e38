// Rotations on Vars. Each component is a Var of its own, which goes through the templates.
#include <spool/ops.hpp>
#include <spool/rotations.hpp>

#include "core/shapes.hpp"
#include "runtime/text.hpp"

namespace spool::so3 {
namespace {

// Each keeps the last axis, with size 1.
template <std::size_t Count>
std::array<Var, Count> components(const Var& value, std::string_view function) {
  const Shape& shape = detail::dims(value);
  if (!is_float(value.dtype()) || shape.empty() || shape.back() != Count) {
    detail::fail("so3::{}: expected floats with {} along the last axis, but got {}", function, Count,
                 detail::describe(value.dtype(), shape));
  }
  std::array<Var, Count> parts;
  std::ranges::copy(split(value, Count, -1), parts.begin());
  return parts;
}

Var joined(std::span<const Var> parts) { return concat(Vars(parts.begin(), parts.end()), -1); }

}  // namespace

Var exp(const Var& v) { return joined(exp(components<3>(v, "exp"))); }
Var log(const Var& q) { return joined(log(components<4>(q, "log"))); }
Var inverse(const Var& q) { return joined(inverse(components<4>(q, "inverse"))); }

Var compose(const Var& a, const Var& b) {
  return joined(compose(components<4>(a, "compose"), components<4>(b, "compose")));
}

Var rotate(const Var& q, const Var& p) {
  return joined(rotate(components<4>(q, "rotate"), components<3>(p, "rotate")));
}

Var to_matrix(const Var& q) {
  const std::array<Var, 9> entries = to_matrix(components<4>(q, "to_matrix"));
  const std::span<const Var> all = entries;
  return stack({joined(all.first(3)), joined(all.subspan(3, 3)), joined(all.last(3))}, -2);
}

Var from_matrix(const Var& m) {
  const Shape& shape = detail::dims(m);
  if (shape.size() < 2 || shape[shape.size() - 2] != 3 || shape.back() != 3)
    detail::fail("so3::from_matrix: expected 3 × 3 matrices, but got {}", detail::describe(m.dtype(), shape));
  return joined(from_matrix(components<9>(squeeze(concat(split(m, 3, -2), -1), {-2}), "from_matrix")));
}

}  // namespace spool::so3
