// Limits on the unknowns.
#pragma once

#include "solvers/unknowns.hpp"

namespace spool::detail {

/// The limits of each unknown, which its type can hold exactly.
struct Box {
  Vector lower;
  Vector upper;

  /// Whether unknown `j` is on a bound at `from`, and `direction` points outward.
  bool blocks(std::size_t j, double from, double direction) const {
    return (from <= lower[j] && direction < 0) || (from >= upper[j] && direction > 0);
  }

  /// `direction` with zeros where a bound blocks it at `x`.
  Vector unblocked(const Vector& x, Vector direction) const {
    for (std::size_t j = 0; j < x.size(); ++j) {
      if (blocks(j, x[j], direction[j])) direction[j] = 0;
    }
    return direction;
  }

  Vector clamped(Vector x) const {
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = std::clamp(x[j], lower[j], upper[j]);
    return x;
  }
};

/// Checks the start `x` against a solver's bounds, and pulls in what only rounding to float32 has put outside.
Box confine(std::string_view solver, const Unknowns& unknowns, const std::vector<Bound>& bounds, const Vector& lowers,
            const Vector& uppers, Vector& x);

}  // namespace spool::detail
