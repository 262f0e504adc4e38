#include <spool/sparse.hpp>
#include <spool/transforms.hpp>

#include "batch/vmap.hpp"
#include "core/shapes.hpp"
#include "jacobian/colouring.hpp"
#include "jacobian/sparsity.hpp"

namespace spool {

using namespace detail;

namespace {

// One seed for each colour, with ones at the elements of that colour.
Tensor seeds_for(const Colouring& colouring, const Type& type) {
  const std::int64_t size = std::ssize(colouring.colours);
  Tensor seeds = zeros(concatenated({colouring.count}, type.shape), boolean);
  for (std::int64_t i = 0; i < size; ++i) {
    if (colouring.colours[i] >= 0) elements<bool>(seeds)[colouring.colours[i] * size + i] = true;
  }
  return seeds.cast(type.dtype);
}

// Where each entry lies in the flattened results of the sweeps.
Tensor picks_for(const Colouring& colouring, const Csr& pattern) {
  std::vector<std::int64_t> picks;
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    for (std::int64_t entry = pattern.row_starts[row]; entry < pattern.row_starts[row + 1]; ++entry) {
      const std::int64_t column = pattern.column_indices[entry];
      picks.push_back(colouring.of_columns ? colouring.colours[column] * pattern.rows + row
                                           : colouring.colours[row] * pattern.columns + column);
    }
  }
  return tensor(picks);
}

}  // namespace

SparseJacobian::SparseJacobian(Function f, const Var& like)
    : f_(std::move(f)), dtype_(like.dtype()), shape_(like.shape()) {
  if (!is_float(dtype_)) fail("SparseJacobian: the argument is {}, but must be a float", dtype_);
  const Type argument{dtype_, shape_};
  Sparsity sparsity = detect_sparsity(f_, argument);
  pattern_ = std::move(sparsity.pattern);
  const Colouring colouring = colour(pattern_);
  forward_ = colouring.of_columns;
  seeds_ = seeds_for(colouring, forward_ ? argument : sparsity.result).to(like.device());
  picks_ = picks_for(colouring, pattern_).to(like.device());
}

Csr SparseJacobian::operator()(const Var& x) const {
  if (x.dtype() != dtype_ || dims(x) != shape_) {
    fail("SparseJacobian: the pattern is for {}, but the argument is {}", describe(dtype_, shape_),
         describe(x.dtype(), dims(x)));
  }
  Var swept;
  if (forward_) {
    swept = detail::only_result(
        map_directions([&](const Var& seed) { return jvp(f_, {x}, {seed}).tangents; }, Var(seeds_).to(x.device())));
  } else {
    const Pullback pullback = vjp(f_, {x});
    swept = vmap(pullback.pull)(Var(seeds_).to(pullback.values[0].device()));
  }
  Csr result = pattern_;
  result.values = gather(reshape(cast(swept, dtype_), {-1}), Var(picks_).to(swept.device()));
  return result;
}

SparseJacobian sparse_hessian(Function f, const Var& like) { return {grad(std::move(f)), like}; }

}  // namespace spool
