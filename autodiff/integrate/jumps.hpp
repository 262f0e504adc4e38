// Refuses a derivative through a jump in f that was not declared.
//
// Error control carries the solution itself over such a jump. But if the jump's time depends on what is being
// differentiated, the derivative has a term that no evaluation of f shows, and would be wrong without a sign of it.
//
// A jump makes the solver reject a step, so only the steps after a rejection are searched. Fourth differences of f
// along the step fall sixteenfold when their spacing is halved, or twofold at a kink, but keep their size at a jump.
#pragma once

#include "integrate/events.hpp"

namespace spool::detail::ode {

template <class Code>
class JumpSearch {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;
  using Input = typename Code::Input;
  using Span = typename Events<Code>::Span;

  JumpSearch(Step<Code>& step, System<Code>& system)
      : step_(step),
        code_(step.code),
        system_(system),
        n_(step.settings.refuses_jumps ? step.settings.differentiated : 0),
        samples_(code_.array(kPoints * n_)),
        state_(code_.array(n_ > 0 ? step.settings.states() : 0)),
        slope_(code_.array(n_ > 0 ? step.settings.states() : 0)) {}

  /// Searches a step up to `end`. A jump matters if it would add up to the tolerance in `duration`.
  void search(const Span& span, Number end, Number duration, Index target) {
    set_state(span, end);
    if (!system_.may_branch(step_.clamped(end), state_, false)) return;
    from_ = span.from;
    spacing_ = (end - span.from) / (kPoints - 1);
    code_.loop(kPoints, [&](Index k) { sample(span, k); });
    find_roughest();
    const Number least = larger(roughness_ / 4, 1 / duration);
    NumberVariable<Code> halvings = new_number(code_, "halvings");
    code_.while_loop([&] { return roughness_ > least && halvings < kHalvings; },
                     [&] {
                       zoom(span);
                       find_roughest();
                       halvings += 1;
                     });
    code_.when(roughness_ > least, [&] { judge(span, target); });
  }

 private:
  static constexpr std::int64_t kPoints = 9, kWindow = 5;
  static constexpr double kHalvings = 10;

  Number time_of(Index k) const { return from_ + code_.number(k) * spacing_; }

  void set_state(const Span& span, Number t) {
    evaluate_polynomial(code_, span.coefficients, step_.settings.states(), (t - span.from) / span.length, state_);
  }

  void sample(const Span& span, Index k) {
    set_state(span, time_of(k));
    step_.evaluate(time_of(k), state_, slope_);
    copy_numbers(code_, slope_, samples_ + k * n_, n_);
  }

  void find_roughest() {
    roughness_ = 0;
    code_.loop(kPoints - kWindow + 1, [&](Index k) {
      const Array f = samples_ + k * n_;
      const Number size = largest(code_, n_, [&](Index i) -> Number {
        return (f[i] + f[4 * n_ + i] - 4 * (f[n_ + i] + f[3 * n_ + i]) + 6 * f[2 * n_ + i]) * step_.scale[i];
      });
      window_ = where(size > roughness_, k, window_);
      roughness_ = larger(size, roughness_);
    });
  }

  // The roughest window's samples become the even ones.
  void zoom(const Span& span) {
    from_ = time_of(window_);
    spacing_ = spacing_ / 2;
    copy_numbers(code_, samples_ + window_ * n_, samples_, kWindow * n_);
    for (std::int64_t k = kWindow - 1; k > 0; --k) copy_numbers(code_, samples_ + k * n_, samples_ + 2 * k * n_, n_);
    code_.loop(kWindow - 1, [&](Index k) { sample(span, 2 * k + 1); });
  }

  // How far f at `state_` is from the first sample.
  Number change_at(Number t) {
    step_.evaluate(t, state_, slope_);
    return largest(code_, n_, [&](Index i) -> Number { return (slope_[i] - samples_[i]) * step_.scale[i]; });
  }

  // Rounding makes f a staircase too. Its treads show when the arguments change in their last digits, in a direction
  // that does not cross the jump.
  Number rounding(const Span& span) {
    const double nudge = 64 * step_.settings.epsilon;
    NumberVariable<Code> change = new_number(code_, "change", kInfinity);
    code_.loop(2, [&](Index side) {
      const Number factor = nudge * (2 * code_.number(side) - 1);
      set_state(span, from_);
      nudge_numbers(code_, state_, n_, factor);
      // f may add a tiny element to a number near 1.
      code_.loop(step_.settings.size,
                 [&](Index i) { state_[i] += factor * smaller(30 * step_.absolute[i] / nudge, 1); });
      change = smaller(change_at(from_ * (1 + factor)), change);
    });
    return change + nudge * largest(code_, n_, [&](Index i) -> Number { return samples_[i] * step_.scale[i]; });
  }

  void judge(const Span& span, Index target) {
    const typename Code::Flag is_jump = roughness_ > 16 * rounding(span);
    const Number end = from_ + (kPoints - 1) * spacing_;
    set_state(span, end);
    code_.fail_if(
        is_jump && change_at(from_) > roughness_ / 6,
        "on the way to times[{}], f or its derivative jumps where y passes some value. To differentiate that, "
        "declare it as an event whose jump gives y unchanged",
        target);
    if (!system_.may_branch(step_.clamped(end), state_, true)) return;
    code_.fail_if(is_jump,
                  "on the way to times[{}], f jumps at a time that may depend on what is being differentiated: list a "
                  "fixed time in `discontinuities`, or declare one that moves as an event whose jump gives y unchanged",
                  target);
  }

  Step<Code>& step_;
  Code& code_;
  System<Code>& system_;
  std::int64_t n_;
  Array samples_, state_, slope_;
  /// The times of the samples.
  NumberVariable<Code> from_ = new_number(code_, "from"), spacing_ = new_number(code_, "spacing");
  /// The largest fourth difference, and the first of its samples.
  NumberVariable<Code> roughness_ = new_number(code_, "roughness");
  IndexVariable<Code> window_ = new_index(code_, "window");
};

}  // namespace spool::detail::ode
