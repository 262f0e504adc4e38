// What the two methods share: the ends of a step, the norm of its error, and the polynomial that spans it.
#pragma once

#include "integrate/system.hpp"

namespace spool::detail::ode {

/// The equation that is stepped: a System's own, or its adjoint.
template <class Code>
class Dynamics {
 public:
  Dynamics() = default;
  Dynamics(const Dynamics&) = delete;
  Dynamics& operator=(const Dynamics&) = delete;
  virtual ~Dynamics() = default;

  virtual void slope(typename Code::Number t, typename Code::Input y, typename Code::Array result) = 0;
  /// Of one block, by rows.
  virtual void jacobian(typename Code::Number t, typename Code::Input y, typename Code::Array matrix) = 0;
};

/// The solution within a step is five vectors c, in y(θ) = c₀ + θ(c₁ + (1 - θ)(c₂ + θ(c₃ + (1 - θ)c₄))).
inline constexpr std::int64_t kCoefficients = 5;

template <class Code>
void evaluate_polynomial(Code& code, typename Code::Input c, std::int64_t count, typename Code::Number theta,
                         typename Code::Array y) {
  const typename Code::Number rest = 1 - theta;
  code.loop(count, [&](typename Code::Index i) {
    y[i] = c[i] +
           theta * (c[count + i] + rest * (c[2 * count + i] + theta * (c[3 * count + i] + rest * c[4 * count + i])));
  });
}

/// Sets each element's absolute tolerance, from the first state and the largest element so far.
///
/// A fixed one would leave a state in small units, or a trace that is going to grow, without any control. So it shrinks
/// with an element that starts below 1, and for one that starts at zero, with the whole state. It stays above what
/// rounding leaves of the largest element.
template <class Code>
void set_absolute_tolerances(Code& code, const Settings& settings, typename Code::Input y0, typename Code::Number peak,
                             typename Code::Array tolerances) {
  using Number = typename Code::Number;
  // What moves a state away from rest may be only rounding, in an f that subtracts an equilibrium.
  const auto starts_at_rest =
      largest(code, settings.size, [&](typename Code::Index i) -> Number { return y0[i]; }) == 0;
  const Number from_zero = where(starts_at_rest, larger(peak, 1e-8), peak), rounding = 100 * settings.epsilon * peak;
  code.loop(settings.size, [&](typename Code::Index i) {
    const Number size = where(y0[i] != 0, abs(y0[i]), from_zero);
    tolerances[i] = smaller(larger(settings.atol * size, rounding + std::numeric_limits<double>::min()), settings.atol);
  });
}

template <class Code>
class Step {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;
  using Input = typename Code::Input;

  /// An adjoint has only derivatives in its blocks, and after them `sums` elements on which no slope depends.
  Step(Code& given, Dynamics<Code>& equation, const Settings& chosen, bool is_adjoint, std::int64_t sums)
      : code(given),
        dynamics(equation),
        settings(chosen),
        count(chosen.states() + sums),
        rtol(std::max(chosen.rtol, 8 * chosen.epsilon)),
        y(code.array(count)),
        slope(code.array(count)),
        next(code.array(count)),
        scale(code.array(count)),
        absolute(code.array(is_adjoint ? 0 : chosen.size)),
        y0_(code.array(is_adjoint ? 0 : chosen.size)),
        probe_(code.array(count)),
        probe_slope_(code.array(count)),
        first_derivative_(is_adjoint ? 0 : 1),
        parts_(chosen.blocks + (sums > 0 ? 1 : 0)),
        peaks_(code.array(parts_)) {}

  /// To be called once y is the first state.
  void start() {
    fill_numbers(code, peaks_, parts_, 0);
    if (first_derivative_ == 0) return;
    copy_numbers(code, y, y0_, settings.size);
    set_absolute_tolerances(code, settings, y0_, code.number(0.0), absolute);
  }

  /// f sees only times from `earliest` to `latest`, so that it never sees the far side of a discontinuity.
  Number clamped(Number time) const { return smaller(larger(time, earliest), latest); }
  void evaluate(Number time, Input state, Array result) { dynamics.slope(clamped(time), state, result); }

  /// Sets `scale` to one over the error that each element may have in a step of `h` from y to `next`.
  ///
  /// A derivative's size is set by the direction that it was taken in. So one that has stayed small gets a smaller
  /// absolute tolerance, down to what rounding leaves of y. Anything may start from zero with a jump in its slope,
  /// which no step can place more finely than time is resolved.
  void weigh(Number h) {
    const Number share = 1 / strictness, own_rtol = rtol * share, own_atol = settings.atol * share;
    const auto relative = [&](Index i) -> Number { return own_rtol * larger(abs(y[i]), abs(next[i])); };
    const Number blur = 16 * kEpsilon * abs(t / h);
    code.loop(first_derivative_ * settings.size, [&](Index i) {
      scale[i] = 1 / (smaller(absolute[i] * share + blur * abs(next[i] - y[i]), own_atol) + relative(i));
    });
    if (first_derivative_ == parts_) return;
    const Number noise = smaller(larger(settings.epsilon * magnitude, 1e-8 * settings.atol), settings.atol);
    for_each_derivative([&](Index part, Index begin, Index end) {
      const Number peak = peaks_[part];
      const Number least = larger(larger(own_atol * smaller(peak, 1), noise), 100 * kEpsilon * peak);
      code.loop(begin, end, [&](Index i) { scale[i] = 1 / (least + relative(i) + blur * abs(next[i] - y[i])); });
    });
  }

  /// Takes note of the sizes in y, for weigh().
  void measure() {
    if (first_derivative_ > 0) {
      magnitude = largest(code, settings.size, [&](Index i) -> Number { return y[i]; });
      code.when(magnitude > 2 * peaks_[0], [&] {
        peaks_[0] = magnitude;
        set_absolute_tolerances(code, settings, y0_, magnitude, absolute);
      });
    }
    for_each_derivative([&](Index part, Index begin, Index end) {
      NumberVariable<Code> peak = new_number(code, "peak", peaks_[part]);
      code.loop(begin, end, [&](Index i) { peak = larger(abs(y[i]), peak); });
      peaks_[part] = peak;
    });
  }

  /// Calls `body(part, begin, end)` for each block of derivatives, and for the sums.
  template <class Body>
  void for_each_derivative(const Body& body) {
    code.loop(first_derivative_, parts_, [&](Index part) {
      const Index begin = part * settings.size;
      body(part, begin, begin + settings.size + where(part == settings.blocks, count - begin - settings.size, 0));
    });
  }

  Number peak(Index part) const { return peaks_[part]; }

  /// The largest element, in units of its tolerance.
  Number norm(Input error) {
    return largest(code, count, [&](Index i) -> Number { return error[i] * scale[i]; });
  }

  /// How far the slope of a step's polynomial is from f at a fraction `theta` of it, in tolerances for the whole step.
  Number defect(Input c, Number h, Number theta) {
    evaluate_polynomial(code, c, count, theta, probe_);
    evaluate(t + theta * h, probe_, probe_slope_);
    const Number tilt = 1 - 2 * theta;
    return largest(code, count, [&](Index i) -> Number {
      const Number own = c[count + i] + tilt * c[2 * count + i] + theta * (2 - 3 * theta) * c[3 * count + i] +
                         2 * theta * (1 - theta) * tilt * c[4 * count + i];
      return (own - h * probe_slope_[i]) * scale[i];
    });
  }

  template <class Memory>
  void remember(Memory& memory) {
    memory.keep(t, earliest, latest, magnitude);
    memory.keep_array(y, count);
    memory.keep_array(peaks_, parts_);
    memory.keep_array(absolute, first_derivative_ * settings.size);
  }

  Code& code;
  Dynamics<Code>& dynamics;
  const Settings& settings;
  const std::int64_t count;
  /// No more than f's own type can give.
  const double rtol;
  /// The state and its slope at t, and the state at the other end.
  Array y, slope, next, scale;
  /// The absolute tolerances of y itself.
  Array absolute;
  NumberVariable<Code> t = new_number(code, "t");
  NumberVariable<Code> earliest = new_number(code, "earliest", -kInfinity),
                       latest = new_number(code, "latest", kInfinity);
  /// The tolerances are divided by this.
  NumberVariable<Code> strictness = new_number(code, "strictness", 1);
  /// The largest element of the solution itself.
  NumberVariable<Code> magnitude = new_number(code, "magnitude");

 private:
  Array y0_, probe_, probe_slope_;
  std::int64_t first_derivative_, parts_;
  /// By block: the largest element so far.
  Array peaks_;
};

}  // namespace spool::detail::ode
