// The explicit pair of orders 5 and 4 by Dormand and Prince (1980), with Shampine's dense output of order 4.
#pragma once

#include "integrate/step.hpp"

namespace spool::detail::ode {

template <class Code>
class DormandPrince {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;

  explicit DormandPrince(Step<Code>& step)
      : step_(step),
        code_(step.code),
        count_(step.settings.may_be_explicit() ? step.count : 0),
        k2_(code_.array(count_)),
        k3_(code_.array(count_)),
        k4_(code_.array(count_)),
        k5_(code_.array(count_)),
        k6_(code_.array(count_)),
        k7_(code_.array(count_)),
        stage_(code_.array(count_)),
        polynomial_(code_.array(kCoefficients * count_)) {}

  /// Sets Step::next, and gives the norm of its error.
  Number attempt(Number h) {
    take_stages(h);
    return abs(h) * largest(code_, count_, [&](Index i) { return scaled_error(i); });
  }

  void take_stages(Number h) {
    const Array k1 = step_.slope;
    const auto stage = [&](double node, Array state, Array slope, const auto& mean_slope) {
      code_.loop(count_, [&](Index i) { state[i] = step_.y[i] + h * mean_slope(i); });
      step_.evaluate(step_.t + node * h, state, slope);
    };
    stage(1. / 5, stage_, k2_, [&](Index i) { return 1. / 5 * k1[i]; });
    stage(3. / 10, stage_, k3_, [&](Index i) { return 3. / 40 * k1[i] + 9. / 40 * k2_[i]; });
    stage(4. / 5, stage_, k4_, [&](Index i) { return 44. / 45 * k1[i] - 56. / 15 * k2_[i] + 32. / 9 * k3_[i]; });
    stage(8. / 9, stage_, k5_, [&](Index i) {
      return 19372. / 6561 * k1[i] - 25360. / 2187 * k2_[i] + 64448. / 6561 * k3_[i] - 212. / 729 * k4_[i];
    });
    stage(1, stage_, k6_, [&](Index i) {
      return 9017. / 3168 * k1[i] - 355. / 33 * k2_[i] + 46732. / 5247 * k3_[i] + 49. / 176 * k4_[i] -
             5103. / 18656 * k5_[i];
    });
    stage(1, step_.next, k7_, [&](Index i) {
      return 35. / 384 * k1[i] + 500. / 1113 * k3_[i] + 125. / 192 * k4_[i] - 2187. / 6784 * k5_[i] + 11. / 84 * k6_[i];
    });
    step_.weigh(h);
  }

  /// An element's error in a step of length 1. The product with zero makes it NaN if the state has overflowed.
  Number scaled_error(Index i) const {
    const Number error = 71. / 57600 * step_.slope[i] - 71. / 16695 * k3_[i] + 71. / 1920 * k4_[i] -
                         17253. / 339200 * k5_[i] + 22. / 525 * k6_[i] - 1. / 40 * k7_[i];
    return error * step_.scale[i] + 0 * step_.next[i];
  }

  /// A bound on that error. Where f has a jump or a kink, the estimate can be a hundred times too small.
  Number error_by_defect(Number h) {
    fit(h, polynomial_, 0, count_);
    NumberVariable<Code> most = new_number(code_, "most");
    code_.loop(2, [&](Index k) { most = larger(step_.defect(polynomial_, h, 0.1 + 0.55 * code_.number(k)), most); });
    return most;
  }

  /// The last stage is taken at the result, so it starts the next step.
  Array last_slope() const { return k7_; }

  /// Whether h times the Jacobian's largest eigenvalue is above `limit`. The last two stages are at one time and at
  /// nearby states, so they give that eigenvalue.
  typename Code::Flag is_stiff(Number h, double limit, std::int64_t first, std::int64_t count) {
    NumberVariable<Code> rise = new_number(code_, "rise"), run = new_number(code_, "run");
    code_.loop(first, first + count, [&](Index i) {
      rise += abs(k7_[i] - k6_[i]) * step_.scale[i];
      run += abs(step_.next[i] - stage_[i]) * step_.scale[i];
    });
    return abs(h) * rise > limit * run;
  }

  /// The polynomial of `count` elements from the `first` on.
  void fit(Number h, Array polynomial, std::int64_t first, std::int64_t count) {
    const Array k1 = step_.slope;
    code_.loop(first, first + count, [&](Index i) {
      const Array c = polynomial + (i - first);
      const Number change = step_.next[i] - step_.y[i], bend = h * k1[i] - change;
      c[0] = step_.y[i];
      c[count] = change;
      c[2 * count] = bend;
      c[3 * count] = change - h * k7_[i] - bend;
      c[4 * count] = h * (-12715105075. / 11282082432 * k1[i] + 87487479700. / 32700410799 * k3_[i] -
                          10690763975. / 1880347072 * k4_[i] + 701980252875. / 199316789632 * k5_[i] -
                          1453857185. / 822651844 * k6_[i] + 69997945. / 29380423 * k7_[i]);
    });
  }

 private:
  Step<Code>& step_;
  Code& code_;
  std::int64_t count_;
  Array k2_, k3_, k4_, k5_, k6_, k7_, stage_, polynomial_;
};

}  // namespace spool::detail::ode
