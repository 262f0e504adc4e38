// Each test is written so that a NaN fails it.
#include "solve/iterations.hpp"

#include <spool/control.hpp>

#include "control/subgraphs.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// The largest magnitude, or zero if there are no elements.
Var largest(const Var& x) {
  if (x.rank() == 0) return abs(x);
  if (is_known(dims(x)) && product(dims(x)) > 0) return reduce_max(abs(x));
  return reduce_max(concat({reshape(abs(x), {extent(x, 0, x.rank())}), zeros({1}, x.dtype())}));
}

Var is_finite(const Var& x) { return abs(x) < std::numeric_limits<double>::infinity(); }

double tolerance_of(const char* caller, const SolveOptions& options, DType dtype) {
  if (options.max_iterations < 1 || !(options.tolerance >= 0)) {
    fail("{}: max_iterations is {} and tolerance {}, but must be positive", caller, options.max_iterations,
         options.tolerance);
  }
  return options.tolerance > 0 ? options.tolerance : by_float_type(dtype, 1e-5, 1e-12);
}

// An element that tends to zero never settles relative to its own size. It cannot be told from one that tends to a
// tiny number until the iterations are used up, and by then it must have become negligible.
Var has_vanished(const Var& x, const Var& scale, double tolerance) { return abs(x) <= scale * tolerance * tolerance; }

// The fraction of Newton's step to take, or zero if none makes progress. Progress is a smaller residual, or else a
// shorter Newton step with the same Jacobian, which does not depend on how the equations are scaled.
Var search_line(const Function& f, const Function& solve, const Var& x, const Var& residual, const Var& step) {
  constexpr double kShortest = 0x1p-40, kSufficient = 1e-4;
  const Var size = largest(residual), length = largest(step);
  const auto is_poor = [&](const Var& fraction) {
    const Var trial = f(x - fraction * step);
    const auto by_step = [&] { return largest(solve(x, trial)) < (1 - fraction / 2) * length; };
    Var is_smaller = largest(trial) < (1 - kSufficient * fraction) * size;
    if (is_known(dims(x)) && product(dims(x)) == 1) return fraction > 0 && !is_smaller;
    return fraction > 0 && !cond(
                               is_smaller || !all_of(is_finite(trial)), [&] { return is_smaller; }, by_step)[0];
  };
  const auto halve = [](const Var& fraction) { return where(fraction > kShortest, fraction / 2, 0); };
  return while_loop(is_poor, halve, {ones({}, x.dtype())})[0];
}

// Whether a residual is small beside what f gains a little way off, on both sides.
Var is_in_valley(const Function& f, const Var& x, const Var& residual, double reach) {
  const auto gain = [&](double factor) { return largest(f(x * factor) - residual); };
  return 10 * largest(residual) <= min(gain(1 + reach), gain(1 - reach));
}

}  // namespace

Var find_root(const Function& f, const Function& solve, const Var& guess, const SolveOptions& options) {
  const double tolerance = tolerance_of("root", options, guess.dtype());
  const Var first = f(guess), negligible = tolerance * max(largest(first), 1);
  // The state is x, f(x), whether x is a root, and the count of iterations.
  const auto improve = [&](const Var& x, const Var& residual, const Var&, const Var& count) {
    const Var step = solve(x, residual), full = x - step, after = f(full);
    const Var size = largest(residual), size_after = largest(after);
    // A short step alone shows only that f is steep. The residual must agree, as it does if it collapses.
    const Var is_settled = abs(step) <= tolerance * abs(x), collapses = size_after <= size / 100;
    const auto by_surroundings = [&] { return is_in_valley(f, x, residual, std::min(100 * tolerance, 0.1)); };
    Var has_settled = all_of(is_settled);
    const Var is_last = count + 1 == options.max_iterations;
    const Var found =
        cond(has_settled && !collapses, by_surroundings, [&] { return has_settled; })[0] ||
        (is_last && size <= negligible && all_of(is_settled || has_vanished(x, largest(guess), tolerance)));

    const auto take_full = [&] {
      const Var is_better = size_after <= size;
      return Vars{where(is_better, full, x), where(is_better, after, residual), found};
    };
    // If no fraction makes progress, either rounding hides an element's root at zero, or the residual has a minimum
    // here that is no root. The full step then makes it far larger, but is the only way out.
    const auto damp = [&] {
      const Var fraction = search_line(f, solve, x, residual, step);
      const Var is_rounding = fraction == 0 && size <= negligible && size_after <= 8 * size &&
                              all_of(abs(step) <= tolerance * max(abs(x), 1));
      const Var next = where(is_rounding, x, x - where(fraction > 0, fraction, 1) * step);
      return Vars{next, f(next), is_rounding};
    };
    return joined(cond(found || size_after < size / 2, take_full, damp), Vars{count + 1});
  };
  const auto goes_on = [&](const Var&, const Var& residual, const Var& found, const Var& count) {
    return !found && count < options.max_iterations && all_of(is_finite(residual));
  };
  const Vars last =
      while_loop(goes_on, improve, {guess, first, zeros({}, boolean), zeros({}, int64)}, {options.max_iterations});
  const Var x = checked(last[0], all_of(is_finite(last[1])), "root: did not converge, because f(x) is not finite");
  return checked(x, last[2],
                 text("root: did not converge to {} in {} iterations: there may be no root near the guess", tolerance,
                      options.max_iterations));
}

Var find_fixed_point(const Function& f, const Var& guess, const SolveOptions& options) {
  const double tolerance = tolerance_of("fixed_point", options, guess.dtype()), epsilon = epsilon_of(guess.dtype());
  // The state is x, the last move's length, the longest one, whether x is a fixed point, and the count of iterations.
  const auto improve = [&](const Var& x, const Var& before, const Var& longest, const Var&, const Var& count) {
    const Var next = f(x), move = abs(next - x), length = largest(move);
    // If each move is a fraction r of the last, the way that is left is the move over 1 - r.
    const Var slack = where(length < before, 1 - length / before, 0);
    const Var is_settled = move <= max(tolerance * slack, 2 * epsilon) * abs(x);
    const Var is_last = count + 1 == options.max_iterations;
    const Var is_stuck = count > 0 && length >= before && length <= 8 * epsilon * largest(x);
    const Var found = all_of(is_settled || (is_last && has_vanished(next, longest, tolerance))) || is_stuck;
    return Vars{next, length, max(longest, length), found && is_finite(length), count + 1};
  };
  const auto goes_on = [&](const Var&, const Var& length, const Var&, const Var& found, const Var& count) {
    return !found && count < options.max_iterations && is_finite(length);
  };
  const Var zero = zeros({}, guess.dtype());
  const Vars last =
      while_loop(goes_on, improve, {guess, zero, zero, zeros({}, boolean), zeros({}, int64)}, {options.max_iterations});
  const Var x = checked(last[0], is_finite(last[1]), "fixed_point: did not converge, because f(x) is not finite");
  return checked(x, last[3],
                 text("fixed_point: did not converge to {} in {} iterations", tolerance, options.max_iterations));
}

}  // namespace spool::detail
