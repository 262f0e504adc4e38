// Takes one step at a time, and chooses its length and its method.
#pragma once

#include "integrate/dormand_prince.hpp"
#include "integrate/radau.hpp"

namespace spool::detail::ode {

/// Each names the output that the solver was heading for.
inline constexpr const char* kNotFinite = "y, f(t, y) or a derivative of them is not finite on the way to times[{}]";
inline constexpr const char* kUnderflow =
    "the step size underflowed on the way to times[{}]: the solution may be singular there, or f may jump at a time "
    "that is not among the discontinuities";
inline constexpr const char* kTooManySteps = "did not reach times[{}] in max_steps = {} steps";
inline constexpr const char* kTooManyExplicitSteps =
    "did not reach times[{}] in max_steps = {} explicit steps: if the equation is stiff, name OdeMethod::radau";

/// A step that is chosen for its accuracy has h·λ near the fifth root of 1200·rtol. The explicit method is stable up
/// to 3.3.
inline double stiffness_limit(double rtol) { return std::min(2.5, 6 * std::pow(1200 * rtol, 0.2)); }

/// A state at rest gives no error to limit the steps, which could then pass over an input that comes and goes.
template <class Number>
Number longest_step(const Settings& settings, const Number& span) {
  constexpr double kFewestSteps = 10;
  if (settings.max_step_size > 0) return settings.max_step_size;
  return settings.reads_time ? span / kFewestSteps : Number(kInfinity);
}

/// A hundredth of the time in which y would change by its own size. That and its speed are in tolerances.
template <class Number>
Number first_step(const Number& size, const Number& speed, const Number& span) {
  return where(size > 1 && speed * span > size, 0.01 * size / speed, 1e-4 * span);
}

/// Where a step toward `limit` ends. Two equal steps are better than a full one and a sliver.
template <class Number>
Number end_of_step(const Number& t, const Number& limit, const Number& wanted) {
  const Number left = abs(limit - t), length = where(left < 2 * wanted, left / 2, wanted);
  return where(left <= wanted, limit, t + where(limit > t, length, -length));
}

inline constexpr double kMostGrowth = 10;

/// The factor by which a step could change to just meet the tolerance, with a margin. The implicit method's estimate of
/// the error is of order 4 in the step, and the explicit one's of order 5. For that, the power 3/16 is as good as 1/5,
/// and needs only square roots.
template <class Number, class Flag>
Number step_growth(const Number& error, const Flag& is_implicit) {
  const Number root = sqrt(sqrt(error + 1e-12F));
  return larger(where(is_implicit, 0.9F, 0.9F * sqrt(sqrt(root))) / root, 0.1F);
}

template <class Code>
class Stepper : public Step<Code> {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Flag = typename Code::Flag;
  using Step<Code>::code;
  using Step<Code>::settings;
  using Step<Code>::t;

  /// It fails after trying `max_tries` steps.
  Stepper(Code& given, Dynamics<Code>& equation, const Settings& chosen, bool is_adjoint, std::int64_t sums,
          double max_tries)
      : Step<Code>(given, equation, chosen, is_adjoint, sums),
        max_tries_(max_tries),
        stretch_(is_adjoint ? 1.1 : 1),
        stiff_limit_(stiffness_limit(this->rtol)) {}

  /// To be called after t or y has been set from outside, or f has changed.
  void restart() {
    has_slope_ = false;
    radau_.forget();
    this->measure();
  }

  /// Finds a step toward `limit` that meets the tolerance. It goes from t to end(), until commit() is called.
  void advance(Number limit) {
    code.when(!has_slope_, [&] {
      this->evaluate(t, this->y, this->slope);
      has_slope_ = true;
      const auto both = [&](Index i) -> Number { return abs(this->y[i]) + abs(this->slope[i]); };
      code.fail_if(!isfinite(largest(code, this->count, both)), kNotFinite, target);
    });
    span_ = larger(abs(horizon - t), span_);
    const Number shortest = kEpsilon * larger(4 * abs(t), kEpsilon * span_);
    code.when(size_ == 0, [&] { size_ = larger(first_size(), 100 * shortest); });
    FlagVariable<Code> is_accepted = new_flag(code, "is_accepted");
    NumberVariable<Code> most_growth = new_number(code, "most_growth", kMostGrowth);
    code.while_loop([&] { return !is_accepted; },
                    [&] {
                      count_try();
                      const Number wanted = larger(smaller(size_, longest), shortest), left = abs(limit - t);
                      end_ = end_of_step<Number>(t, limit, where(left < stretch_ * wanted, left, wanted));
                      h_ = end_ - t;
                      const Number error = attempt();
                      is_accepted = error <= 1;
                      // A step that was cut short is no evidence that the one which was wanted would fail.
                      const Number proposed = abs(h_) * smaller(step_growth(error, Flag(is_implicit_)), most_growth);
                      size_ =
                          where(is_accepted && left < 2 * wanted && error < 0.5, larger(proposed, wanted), proposed);
                      code.when(!is_accepted, [&] {
                        rejections += 1;
                        is_rough_ = follows_rejection();
                        rejected_length_ = larger(abs(h_), rejected_length_);
                        most_growth = 1;
                        code.fail_if(size_ < shortest && !isfinite(error), kNotFinite, target);
                        code.fail_if(size_ < shortest, kUnderflow, target);
                      });
                    });
  }

  /// Takes back the step that advance() found. The next one is no longer than `length`.
  void reject(Number length) {
    rejections += 1;
    size_ = length;
  }

  Number end() const { return end_; }
  /// Whether the step starts within one that was rejected.
  Flag follows_rejection() const { return rejected_length_ > 0; }

  /// The step's polynomial: see evaluate_polynomial().
  void fit(typename Code::Array coefficients) {
    by_method([&] { explicit_.fit(h_, coefficients, 0, this->count); }, [&] { radau_.fit(coefficients); });
  }

  /// Moves to the end of the step.
  void commit() {
    by_method(
        [&] {
          if (settings.may_be_implicit()) weigh_evidence(explicit_.is_stiff(h_, stiff_limit_, 0, this->count));
          copy_numbers(code, explicit_.last_slope(), this->slope, this->count);
        },
        [&] {
          if (settings.may_be_explicit()) weigh_evidence(!radau_.is_stiff(h_, stiff_limit_ / 2));
          radau_.accept(h_);
          has_slope_ = false;
          // A slightly longer step is not worth new factors.
          code.when(radau_.keeps_factors() && size_ > abs(h_) && size_ < 1.3 * abs(h_), [&] { size_ = abs(h_); });
        });
    copy_numbers(code, this->next, this->y, this->count);
    t = end_;
    rejected_length_ -= abs(h_);
    this->measure();
    if (settings.may_be_explicit() && settings.may_be_implicit()) reconsider_method();
  }

  void count_try() {
    code.fail_if(tries >= max_tries_, settings.may_be_implicit() ? kTooManySteps : kTooManyExplicitSteps, target,
                 code.number(static_cast<double>(settings.max_steps)));
    tries += 1;
  }

  /// After restart(), these decide all further steps.
  template <class Memory>
  void remember(Memory& memory) {
    Step<Code>::remember(memory);
    memory.keep(horizon, longest, span_, tries, rejections, size_, rejected_length_, is_rough_, is_implicit_, evidence_,
                patience_);
  }

  /// For errors: the index of the next output.
  IndexVariable<Code> target = new_index(code, "target");
  /// The time up to which the solver will go in this direction, and the longest step that it may take.
  NumberVariable<Code> horizon = new_number(code, "horizon"), longest = new_number(code, "longest", kInfinity);
  NumberVariable<Code> tries = new_number(code, "tries"), rejections = new_number(code, "rejections");

 private:
  template <class Explicit, class Implicit>
  void by_method(const Explicit& if_explicit, const Implicit& if_implicit) {
    if (!settings.may_be_implicit()) return if_explicit();
    if (!settings.may_be_explicit()) return if_implicit();
    code.when(is_implicit_, if_implicit, if_explicit);
  }

  Number attempt() {
    NumberVariable<Code> error = new_number(code, "error");
    const auto explicitly = [&] {
      error = explicit_.attempt(h_);
      code.when(follows_rejection() && error <= 1, [&] {
        constexpr double kDefectOfSmoothStep = 20;
        error = larger(explicit_.error_by_defect(h_) / where(is_rough_, code.number(1.0), kDefectOfSmoothStep), error);
      });
    };
    by_method(explicitly, [&] { error = radau_.attempt(h_); });
    return error;
  }

  Number first_size() {
    const auto in_tolerances = [&](typename Code::Array x) {
      return largest(code, this->count, [&](Index i) { return x[i] / (settings.atol + this->rtol * abs(this->y[i])); });
    };
    return first_step<Number>(in_tolerances(this->y), in_tolerances(this->slope), abs(horizon - t));
  }

  void weigh_evidence(Flag suits_other_method) {
    evidence_ = larger(evidence_ + where(suits_other_method, code.number(1.0), -0.5), 0);
  }

  // The implicit method's steps cost about the square of the size more, so it must have enough to save. Each return
  // from it doubles the evidence that the next change needs.
  void reconsider_method() {
    code.when(evidence_ >= patience_, [&] {
      const auto size = static_cast<double>(settings.size);
      const Number steps_left = abs(horizon - t) / size_;
      code.when(is_implicit_ || steps_left > smaller(20 + size * size / 2, (max_tries_ - tries) / 2), [&] {
        patience_ = where(is_implicit_, smaller(2 * patience_, 100), patience_);
        is_implicit_ = !is_implicit_;
        evidence_ = 0;
        radau_.forget();
      });
    });
  }

  double max_tries_;
  /// An adjoint lands on the end of every forward step. It uses up a step's margin rather than take two.
  double stretch_;
  double stiff_limit_;
  DormandPrince<Code> explicit_{*this};
  Radau<Code> radau_{*this};
  /// The length to try next, or zero before the first step.
  NumberVariable<Code> size_ = new_number(code, "size");
  NumberVariable<Code> h_ = new_number(code, "h"), end_ = new_number(code, "end");
  /// The furthest that the horizon has been.
  NumberVariable<Code> span_ = new_number(code, "span");
  /// How far ahead a rejected step has reached.
  NumberVariable<Code> rejected_length_ = new_number(code, "rejected_length");
  /// Whether there were several rejections there, which seldom happens with a smooth f.
  FlagVariable<Code> is_rough_ = new_flag(code, "is_rough");
  FlagVariable<Code> has_slope_ = new_flag(code, "has_slope");
  FlagVariable<Code> is_implicit_ = new_flag(code, "is_implicit", !settings.may_be_explicit());
  /// How many recent steps would have suited the other method, and how many it takes to change.
  NumberVariable<Code> evidence_ = new_number(code, "evidence"), patience_ = new_number(code, "patience", 8);
};

}  // namespace spool::detail::ode
