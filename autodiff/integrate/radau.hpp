// Radau IIA with three stages, which is implicit, L-stable and of order 5. See Hairer and Wanner, Solving Ordinary
// Differential Equations II, section IV.8.
//
// The unknowns z are the changes of y at three nodes, through which passes a cubic whose slope is f there. In the
// eigenvectors of the method's matrix, Newton's equations fall apart into one real and one complex system.
#pragma once

#include "integrate/shifted_lu.hpp"
#include "integrate/step.hpp"

namespace spool::detail::ode {

template <class Code>
class Radau {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Flag = typename Code::Flag;
  using Array = typename Code::Array;

  explicit Radau(Step<Code>& step)
      : step_(step),
        code_(step.code),
        n_(step.settings.may_be_implicit() ? step.settings.size : 0),
        count_(step.settings.may_be_implicit() ? step.count : 0),
        jacobian_(code_.array(n_ * n_)),
        real_lu_(code_, n_),
        complex_lu_(code_, n_),
        z_(code_.array(3 * count_)),
        slopes_(code_.array(3 * count_)),
        cubic_(code_.array(3 * count_)),
        real_{code_.array(count_)},
        complex_{code_.array(2 * count_)} {}

  /// Drops all that was carried over from earlier steps.
  void forget() {
    has_jacobian_ = false;
    last_h_ = 0;
  }

  /// Sets Step::next, and gives the norm of its error.
  Number attempt(Number h) {
    code_.when(!has_jacobian_, [&] {
      step_.dynamics.jacobian(step_.clamped(step_.t), step_.y, jacobian_);
      has_jacobian_ = true;
      is_fresh_ = true;
      factorised_h_ = 0;
    });
    code_.when(!(abs(h - factorised_h_) <= 1e-6 * abs(h)), [&] {
      real_lu_.factorise(jacobian_, kGamma / h);
      complex_lu_.factorise(jacobian_, {kAlpha / h, kBeta / h});
      factorised_h_ = h;
    });
    predict(h);
    // This makes the next try about a third as long.
    constexpr double kErrorOfDivergence = 50;
    NumberVariable<Code> error = new_number(code_, "error", kErrorOfDivergence);
    code_.when(
        solve_stages(h), [&] { error = estimate_error(h); },
        [&] {
          error += 0 * change_;
          has_jacobian_ = is_fresh_;
        });
    return error;
  }

  /// Whether the next step would use the same factors, if it is as long.
  Flag keeps_factors() const { return has_jacobian_; }

  void accept(Number h) {
    // Below this size a new Jacobian costs less than the iteration that it may save.
    constexpr std::int64_t kSmall = 4;
    code_.loop(count_, [&](Index i) {
      const Cubic cubic = cubic_of(i);
      cubic_[i] = cubic.change;
      cubic_[count_ + i] = cubic.bend;
      cubic_[2 * count_ + i] = cubic.twist;
    });
    last_h_ = h;
    is_fresh_ = false;
    has_jacobian_ = rate_ < (n_ <= kSmall ? 0 : 0.01);
  }

  /// Whether h times the Jacobian's eigenvalues may be above `limit`. Any norm of the matrix bounds them.
  Flag is_stiff(Number h, double limit) {
    const auto norm = [&](const auto& weight) {
      return largest(code_, n_, [&](Index i) -> Number {
        NumberVariable<Code> total = new_number(code_, "total");
        code_.loop(n_, [&](Index j) { total += abs(jacobian_[i * n_ + j]) * weight(i, j); });
        return total;
      });
    };
    const Number plain = norm([](Index, Index) { return 1.0; });
    return abs(h) * smaller(norm([&](Index i, Index j) { return step_.scale[i] / step_.scale[j]; }), plain) > limit;
  }

  void fit(Array c) {
    code_.loop(count_, [&](Index i) {
      const Cubic cubic = cubic_of(i);
      c[i] = step_.y[i];
      c[count_ + i] = cubic.change;
      c[2 * count_ + i] = cubic.bend;
      c[3 * count_ + i] = cubic.twist;
      c[4 * count_ + i] = 0;
    });
  }

 private:
  // The nodes are (4 ∓ √6) / 10 and 1. The inverse of the method's matrix has the eigenvalues γ and α ± iβ, and kT
  // holds the first eigenvector and then the real and imaginary parts of the second.
  static constexpr double kNodes[3] = {0.15505102572168219, 0.64494897427831781, 1};
  static constexpr double kGamma = 3.6378342527444957, kAlpha = 2.6810828736277521, kBeta = 3.0504301992474106;
  static constexpr double kT[3][3] = {{0.094438762488975241, -0.14125529502095421, -0.030029194105147424},
                                      {0.25021312296533331, 0.20412935229379993, 0.38294211275726194},
                                      {1, 1, 0}};
  static constexpr double kInverseT[3][3] = {{4.1787185915519047, 0.32768282076106239, 0.52337644549944955},
                                             {-4.1787185915519047, -0.32768282076106239, 0.47662355450055045},
                                             {-0.50287263494578688, 2.5719269498556054, -0.59603920482822492}};

  // How y changes from the start of the step, in the form of evaluate_polynomial().
  struct Cubic {
    Number change, bend, twist;

    Number at(Number theta) const { return theta * (change + (1 - theta) * (bend + theta * twist)); }
    Number slope_at(double theta) const { return change + (1 - 2 * theta) * bend + theta * (2 - 3 * theta) * twist; }
  };

  Cubic cubic_of(Index i) const {
    const Number change = z_[2 * count_ + i];
    const auto bend_at = [&](int s) { return (z_[s * count_ + i] * (1 / kNodes[s]) - change) * (1 / (1 - kNodes[s])); };
    const Number first = bend_at(0), twist = (bend_at(1) - first) * (1 / (kNodes[1] - kNodes[0]));
    return {change, first - kNodes[0] * twist, twist};
  }

  static Number row_times(const double (&row)[3], Number a, Number b, Number c) {
    return row[0] * a + row[1] * b + row[2] * c;
  }

  // Extends the last step's cubic.
  void predict(Number h) {
    const auto extend = [&] {
      const Number ratio = h / last_h_;
      code_.loop(count_, [&](Index i) {
        const Cubic last{cubic_[i], cubic_[count_ + i], cubic_[2 * count_ + i]};
        for (int s = 0; s < 3; ++s) z_[s * count_ + i] = last.at(1 + kNodes[s] * ratio) - last.change;
      });
    };
    code_.when(last_h_ != 0 && abs(h) < 20 * abs(last_h_), extend, [&] { fill_numbers(code_, z_, 3 * count_, 0); });
  }

  // The sums of an adjoint have a Jacobian of zero.
  template <class Lu, class Vector>
  void solve(Lu& lu, const Vector& x, const typename Vector::Element& shift) {
    lu.solve(x, step_.settings.blocks);
    code_.loop(step_.settings.states(), count_, [&](Index i) { x.set(i, x[i] * Vector::inverse(shift)); });
  }

  // One iteration of Newton's method. Gives the norm of its correction.
  Number improve(Number h) {
    for (int s = 0; s < 3; ++s) {
      code_.loop(count_, [&](Index i) { step_.next[i] = step_.y[i] + z_[s * count_ + i]; });
      step_.evaluate(step_.t + kNodes[s] * h, step_.next, slopes_ + s * count_);
    }
    const Number gamma = kGamma / h;
    const Complex<Number> lambda{kAlpha / h, kBeta / h};
    code_.loop(count_, [&](Index i) {
      const auto transformed = [&](Array x, int row) {
        return row_times(kInverseT[row], x[i], x[count_ + i], x[2 * count_ + i]);
      };
      real_.set(i, transformed(slopes_, 0) - gamma * transformed(z_, 0));
      complex_.set(i, Complex<Number>{transformed(slopes_, 1), transformed(slopes_, 2)} -
                          lambda * Complex<Number>{transformed(z_, 1), transformed(z_, 2)});
    });
    solve(real_lu_, real_, gamma);
    solve(complex_lu_, complex_, lambda);
    code_.loop(count_, [&](Index i) {
      const Number first = real_[i];
      const Complex<Number> others = complex_[i];
      Number size = 0 * first;
      for (int s = 0; s < 3; ++s) {
        const Number correction = row_times(kT[s], first, others.real, others.imaginary);
        z_[s * count_ + i] += correction;
        size = size + abs(correction);
      }
      real_.set(i, size / 2);
      step_.next[i] = step_.y[i] + z_[2 * count_ + i];
    });
    step_.weigh(h);
    return step_.norm(real_.numbers);
  }

  // The matrix leaves out how derivatives depend on y, so each order of them settles one iteration later.
  Flag solve_stages(Number h) {
    const double lag = step_.settings.differentiated > n_ ? 2 : count_ > n_ ? 1 : 0, most = 8 + lag;
    const Number enough =
        larger(2 * step_.settings.epsilon / step_.rtol * step_.strictness, std::min(0.03, std::sqrt(step_.rtol)));
    NumberVariable<Code> done = new_number(code_, "iterations");
    FlagVariable<Code> converged = new_flag(code_, "converged"), diverged = new_flag(code_, "diverged");
    code_.while_loop([&] { return !converged && !diverged; },
                     [&] {
                       const Number change = improve(h);
                       rate_ = where(done > 0 && change > 0, change / change_, 0);
                       change_ = change;
                       done += 1;
                       diverged = !isfinite(change) || done == most || (done > 1 + lag && rate_ >= 1);
                       // An old Jacobian can make corrections small without making them right, so only their rate shows
                       // convergence. With a new one, corrections that stop shrinking within the tolerance are
                       // rounding.
                       converged = change == 0 || (done > 1 + lag / 2 && rate_ * change <= (1 - rate_) * enough) ||
                                   (is_fresh_ && change <= where(diverged, code_.number(0.3), enough));
                     });
    return converged;
  }

  // The cubic misses the equation by a defect between the nodes, which (γ/h - J)⁻¹ turns into an error for slow and for
  // fast components alike. The defect at the start shows a jump in f before the first node. The one inside shows a fast
  // component that follows its input at the nodes, but is interpolated badly between them.
  Number estimate_error(Number h) {
    constexpr double kInside = 0.4, kWeightOfStart = 0.4;
    const Number gamma = kGamma / h, rate = 1 / h;
    const auto error_at = [&](double theta, Array slope) {
      code_.loop(count_, [&](Index i) { real_.set(i, slope[i] - rate * cubic_of(i).slope_at(theta)); });
      solve(real_lu_, real_, gamma);
      return step_.norm(real_.numbers);
    };
    const Array state = slopes_ + count_;
    code_.loop(count_, [&](Index i) { state[i] = step_.y[i] + cubic_of(i).at(code_.number(kInside)); });
    step_.evaluate(step_.t + kInside * h, state, slopes_);
    const Number at_start = kWeightOfStart * error_at(0, step_.slope);
    return larger(at_start, error_at(kInside, slopes_)) + 0 * at_start;
  }

  Step<Code>& step_;
  Code& code_;
  std::int64_t n_, count_;
  Array jacobian_;
  ShiftedLu<Code, RealVector<Code>> real_lu_;
  ShiftedLu<Code, ComplexVector<Code>> complex_lu_;
  /// Three vectors each: the unknowns, f at the nodes, and the last step's cubic.
  Array z_, slopes_, cubic_;
  RealVector<Code> real_;
  ComplexVector<Code> complex_;
  /// Whether there is a Jacobian, and whether it is from the start of this step.
  FlagVariable<Code> has_jacobian_ = new_flag(code_, "has_jacobian"), is_fresh_ = new_flag(code_, "is_fresh");
  NumberVariable<Code> factorised_h_ = new_number(code_, "factorised_h"), last_h_ = new_number(code_, "last_h");
  /// The norm of Newton's last correction, and its ratio to the one before.
  NumberVariable<Code> change_ = new_number(code_, "change"), rate_ = new_number(code_, "rate");
};

}  // namespace spool::detail::ode
