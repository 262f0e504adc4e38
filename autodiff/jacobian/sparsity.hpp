#pragma once

#include <spool/sparse.hpp>

#include "tensor/dims.hpp"

namespace spool::detail {

struct Sparsity {
  /// The entries of the Jacobian that may be nonzero at some point. It has no values.
  Csr pattern;
  Type result;
};

/// Traces `f` on an argument of this type, whose sizes are known.
Sparsity detect_sparsity(const Function& f, const Type& argument);

}  // namespace spool::detail
