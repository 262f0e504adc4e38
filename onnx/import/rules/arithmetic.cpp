#include "import/rules/arithmetic.hpp"

namespace spool::detail::onnx {

Var truncated_remainder(const Var& a, const Var& b) { return a - a / b * b; }

Var floored_remainder(const Var& a, const Var& b) {
  const Var rest = truncated_remainder(a, b);
  return where(rest != 0 && logical_xor(rest < 0, b < 0), rest + b, rest);
}

// The sign bit is set aside, so that division can spread the others along a new last axis.
Var common_bits(const Var& a, const Var& b) {
  if (!kIndices.has(a.dtype())) fail("the inputs are {}, but must be integers", a.dtype());
  Shape powers;
  for (std::size_t bit = 0; bit + 1 < 8 * size_of(a.dtype()); ++bit) powers.push_back(std::int64_t{1} << bit);
  const std::int64_t sign_bit = -2 * powers.back();
  const Var weights = to_tensor(powers).cast(a.dtype());
  const auto bits = [&](const Var& x) {
    const Var shifted = unsqueeze(where(x < 0, x - sign_bit, x), {-1}) / weights;
    return shifted - shifted / 2 * 2;
  };
  const Var shared = sum(bits(a) * bits(b) * weights, -1);
  return where(a < 0 && b < 0, shared + sign_bit, shared);
}

// Each pass doubles the number of factors that an element holds.
Var products_within_runs(Var values, const Var& runs, int axis) {
  const Dim length = dims(values)[axis];
  if (!is_known(length)) fail("its product is supported only along an axis of fixed size");
  for (Dim reach = 1; reach < length; reach += std::min(reach, length - reach)) {
    const Var earlier = max(arange(length) - reach, 0);
    const Var joins = positions(values, axis) >= reach && gather(runs, earlier, axis) == runs;
    values *= where(joins, gather(values, earlier, axis), 1);
  }
  return values;
}

}  // namespace spool::detail::onnx
