// Finds where the event functions change sign along a step's polynomial.
//
// A step can be long while an event function is not smooth over it: free fall is solved exactly in one step. So the
// search has a stride of its own, which it halves until a parabola through three samples cannot hide a pair of zeros.
// It starts very short after each event, which is how it sees a ball leave the floor however low the bounce.
#pragma once

#include "integrate/step.hpp"

namespace spool::detail::ode {

template <class Code>
class Events {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Flag = typename Code::Flag;
  using Array = typename Code::Array;
  using Input = typename Code::Input;

  /// A step and its polynomial.
  struct Span {
    Number from, length;
    Input coefficients;
  };

  Events(Code& code, System<Code>& system, const Settings& settings)
      : code_(code),
        system_(system),
        settings_(settings),
        count_(std::ssize(settings.events)),
        state_(code.array(count_ > 0 ? settings.states() : 0)),
        left_(code.array(count_)),
        middle_(code.array(count_)),
        right_(code.array(count_)),
        crossings_(code.array(count_)),
        stops_(code.array(count_)),
        sides_(code.array(count_)),
        noise_(code.array(count_)),
        peaks_(code.array(count_)),
        due_(code.array(count_)) {}

  /// An event that counts one direction happens if its function starts at zero and leaves in that direction.
  void start(Number t, Input y) {
    for (std::int64_t e = 0; e < count_; ++e) {
      crossings_[e] = static_cast<double>(settings_.events[e].crossing);
      stops_[e] = settings_.events[e].stops ? 1 : 0;
    }
    for (const Array& each : {noise_, peaks_, due_}) fill_numbers(code_, each, count_, 0);
    code_.loop(count_, [&](Index e) { sides_[e] = -crossings_[e]; });
    restart(t, y);
  }

  /// After a jump. A sign that the jump itself changed is no event.
  void restart(Number t, Input y) {
    system_.watch(t, y, left_);
    take_sides(left_);
    stride_ = 0;
  }

  /// Forgets a search, whose step started at this point.
  void rewind(Number t, Input y) {
    const Number stride = stride_;
    fill_numbers(code_, due_, count_, 0);
    restart(t, y);
    stride_ = stride;
  }

  /// Whether an event happens in the span up to `end`. It is then between before() and after(), and is due.
  Flag search(const Span& span, Number end, Index target) {
    const Number resolution = kEpsilon * larger(abs(end), abs(span.length));
    NumberVariable<Code> from = new_number(code_, "from", span.from);
    FlagVariable<Code> found = new_flag(code_, "found");
    code_.while_loop([&] { return !found && from != end; },
                     [&] {
                       const Number left = abs(end - from), stride = smaller(larger(stride_, 4 * resolution), left);
                       after_ = where(stride == left, end, from + where(end > from, stride, -stride));
                       sample(span, from + (after_ - from) / 2, middle_);
                       sample(span, after_, right_);
                       code_.fail_if(!isfinite(largest(code_, count_, [&](Index e) -> Number { return right_[e]; })),
                                     "an event's function is not finite on the way to times[{}]", target);
                       // The limit keeps a function that is only rounding noise from stalling the search.
                       const Flag may_halve = stride > larger(abs(span.length) / 4096, 8 * resolution);
                       const auto pass = [&] {
                         found = any_has_crossed(right_);
                         code_.when(!found, [&] {
                           take_sides(right_);
                           copy_numbers(code_, right_, left_, count_);
                           from = after_;
                           stride_ = larger(stride_, 2 * stride);
                         });
                       };
                       code_.when(
                           may_halve && may_hide_zeros(), [&] { stride_ = stride / 2; }, pass);
                     });
    code_.when(found, [&] { locate(span, from, end, resolution); });
    return found;
  }

  /// To be called once the step that a search found events in is certain.
  void confirm(Index target) {
    code_.loop(count_, [&](Index e) { code_.when(due_[e] != 0, [&] { note_crossing(e, target); }); });
  }

  Number before() const { return before_; }
  Number after() const { return after_; }

  /// Several events can be due at once. This gives the first, or -1.
  Index first_due() {
    IndexVariable<Code> first = new_index(code_, "first", -1);
    code_.loop(count_, [&](Index e) { first = where(first < 0 && due_[e] != 0, e, first); });
    return first;
  }
  /// Marks an event as done, and says whether it stops the solver.
  Flag take(Index event) {
    due_[event] = 0;
    return stops_[event] != 0;
  }

  template <class Memory>
  void remember(Memory& memory) {
    memory.keep(stride_);
    for (const Array& each : {left_, sides_, noise_, peaks_, due_}) memory.keep_array(each, count_);
  }

 private:
  void sample(const Span& span, Number t, Array values) {
    evaluate_polynomial(code_, span.coefficients, settings_.states(), (t - span.from) / span.length, state_);
    system_.watch(t, state_, values);
  }

  template <class Test>
  Flag any(const Test& test) {
    FlagVariable<Code> holds = new_flag(code_, "holds");
    code_.loop(count_, [&](Index e) { holds = holds || test(e); });
    return holds;
  }

  Flag has_crossed(Input values, Index e) const { return sides_[e] * values[e] < 0 && sides_[e] * crossings_[e] <= 0; }
  Flag any_has_crossed(Input values) {
    return any([&](Index e) { return has_crossed(values, e); });
  }

  // A parabola hides none if it keeps far from zero, or is monotonic.
  Flag may_hide_zeros() {
    return any([&](Index e) {
      const Number a = left_[e], m = middle_[e], b = right_[e];
      return abs(a - 2 * m + b) > larger(smaller(smaller(abs(a), abs(b)), abs(m)), abs(b - a) / 2);
    });
  }

  // After its event, a function has no side until it is clear of the error with which that was located.
  void take_sides(Input values) {
    code_.loop(count_, [&](Index e) {
      const Number value = values[e];
      code_.when(abs(value) > where(sides_[e] == 0, noise_[e], 0), [&] {
        const Number side = where(value > 0, code_.number(1.0), -1);
        peaks_[e] = where(side == sides_[e], larger(abs(value), peaks_[e]), abs(value));
        sides_[e] = side;
      });
    });
  }

  // Narrows an interval down to where `is_past` starts to hold of the samples.
  template <class Test>
  void bisect(const Span& span, NumberVariable<Code>& low, NumberVariable<Code>& high, Number resolution,
              const Test& is_past) {
    code_.while_loop([&] { return abs(high - low) > resolution; },
                     [&] {
                       const Number t = low + (high - low) / 2;
                       sample(span, t, middle_);
                       code_.when(
                           is_past(), [&] { high = t; }, [&] { low = t; });
                     });
  }

  // The time in which a function that has crossed between `from` and `after_` changes by its own rounding error.
  Number blur(const Span& span, Number from) {
    const double nudge = 64 * kEpsilon + 2 * settings_.epsilon;
    evaluate_polynomial(code_, span.coefficients, settings_.states(), (from - span.from) / span.length, state_);
    nudge_numbers(code_, state_, settings_.size, code_.number(nudge));
    system_.watch(from * (1 + nudge), state_, middle_);
    const Number share = largest(code_, count_, [&](Index e) -> Number {
      return where(has_crossed(right_, e), (middle_[e] - left_[e]) / (right_[e] - left_[e]), 0);
    });
    const Number longest = 1000 * nudge * larger(abs(after_), abs(span.length));
    return smaller(share * abs(after_ - from), longest);
  }

  // The two ends are clearly on either side of zero. So an f that switches there takes a different branch at each, even
  // if its test rounds differently.
  void locate(const Span& span, Number from, Number end, Number resolution) {
    const Number margin = blur(span, from), direction = where(span.length > 0, code_.number(1.0), -1);
    before_ = from;
    bisect(span, before_, after_, resolution, [&] { return any_has_crossed(middle_); });
    before_ = where(abs(before_ - from) > margin, before_ - direction * margin, from);
    after_ = where(abs(end - after_) > margin, after_ + direction * margin, end);
    sample(span, after_, right_);
    code_.loop(count_, [&](Index e) { due_[e] = code_.number(has_crossed(right_, e)); });
    const auto is_at_zero = [&] { return any([&](Index e) { return due_[e] != 0 && sides_[e] * middle_[e] <= 0; }); };
    sample(span, before_, middle_);
    code_.when(is_at_zero(), [&] {
      NumberVariable<Code> at_zero = new_number(code_, "at_zero", before_);
      before_ = from;
      bisect(span, before_, at_zero, resolution, is_at_zero);
      sample(span, before_, middle_);
    });
  }

  void note_crossing(Index e, Index target) {
    code_.fail_if(peaks_[e] < noise_[e] / std::cbrt(settings_.epsilon),
                  "on the way to times[{}], event {} happens ever faster, until rounding hides it. Stop, or change the "
                  "state, once its function stays near zero",
                  target, code_.number(e));
    // A function that jumps across zero has no such error.
    const Number gap = abs(right_[e] - middle_[e]);
    noise_[e] = where(gap > peaks_[e] / 10, 0, 2 * gap);
    sides_[e] = 0;
  }

  Code& code_;
  System<Code>& system_;
  const Settings& settings_;
  std::int64_t count_;
  Array state_;
  /// The rest are by event. These are samples of its function.
  Array left_, middle_, right_;
  Array crossings_, stops_;
  /// The function's sign or zero, its error at the last event, and its largest size since it took that sign.
  Array sides_, noise_, peaks_;
  Array due_;
  NumberVariable<Code> stride_ = new_number(code_, "stride");
  NumberVariable<Code> before_ = new_number(code_, "before"), after_ = new_number(code_, "after");
};

}  // namespace spool::detail::ode
