// Steps a System from its first time to its last, past its discontinuities and events.
#pragma once

#include "integrate/jumps.hpp"
#include "integrate/stepper.hpp"

namespace spool::detail::ode {

/// The part of the solution that one step gave. Its polynomial spans `length`, but it ends early at an event.
template <class Code>
struct Piece {
  explicit Piece(Code& given) : code(given) {}

  template <class Memory>
  void remember(Memory& memory) {
    memory.keep(from, length, end, before, earliest, latest, first_row, past_row, event);
  }

  Code& code;
  NumberVariable<Code> from = new_number(code, "from"), length = new_number(code, "length");
  /// An event lies between `before` and `end`.
  NumberVariable<Code> end = new_number(code, "end"), before = new_number(code, "before");
  /// As in Step.
  NumberVariable<Code> earliest = new_number(code, "earliest"), latest = new_number(code, "latest");
  /// The outputs that lie in it.
  IndexVariable<Code> first_row = new_index(code, "first_row"), past_row = new_index(code, "past_row");
  /// Or -1.
  IndexVariable<Code> event = new_index(code, "event");
};

template <class Code>
class Integration final : Dynamics<Code> {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Flag = typename Code::Flag;
  using Array = typename Code::Array;
  using Input = typename Code::Input;

  /// The discontinuities ascend.
  Integration(Code& code, System<Code>& system, const Settings& settings, Input times, Input discontinuities)
      : piece(code),
        jacobians(code, system, settings),
        code_(code),
        system_(system),
        settings_(settings),
        times_(times),
        discontinuities_(discontinuities),
        stepper_(code, *this, settings, false, 0, static_cast<double>(settings.max_steps)),
        events_(code, system, settings),
        jumps_(stepper_, system),
        coefficients_(code.array(kCoefficients * settings.states())),
        before_(code.array(has_events() ? settings.states() : 0)),
        after_(code.array(has_events() ? settings.states() : 0)) {}

  /// Writes the state at each time.
  void solve(Input y0, Array rows) {
    const std::int64_t count = settings_.states();
    start(y0);
    code_.loop(next_row(), [&](Index row) { copy_numbers(code_, y0, rows + row * count, count); });
    code_.while_loop([&] { return is_running(); },
                     [&] {
                       step(coefficients_, false);
                       code_.loop(piece.first_row, piece.past_row,
                                  [&](Index row) { state_at(times_[row], coefficients_, rows + row * count); });
                     });
    code_.loop(next_row(), settings_.times,
               [&](Index row) { copy_numbers(code_, stepper_.y, rows + row * count, count); });
  }

  void start(Input y0) {
    code_.loop(settings_.times, [&](Index i) { code_.fail_if(!isfinite(times_[i]), "times[{}] is not finite", i); });
    code_.loop(std::max<std::int64_t>(settings_.discontinuities - 1, 0), [&](Index i) {
      code_.fail_if(!(discontinuities_[i] <= discontinuities_[i + 1]), "discontinuities[{}] is not below the next", i);
    });
    stepper_.t = times_[0];
    limit_ = times_[0];
    copy_numbers(code_, y0, stepper_.y, settings_.states());
    stepper_.start();
    past_run_ = settings_.times;
    pass_rows([&](Number time) { return time == stepper_.t; });
    past_run_ = next_row();
    if (has_events()) events_.start(stepper_.t, y0);
  }

  Flag is_running() const { return next_row() < settings_.times && !is_stopped_; }
  /// The first output that has not been reached.
  Index next_row() const { return stepper_.target; }
  Stepper<Code>& stepper() { return stepper_; }
  Number time() const { return stepper_.t; }
  Number count(Count which) const {
    if (which == kSteps) return stepper_.tries - stepper_.rejections;
    if (which == kRejections) return stepper_.rejections;
    return which == kEvents ? Number(events_taken_) : code_.number(next_row());
  }

  /// Makes the next `piece`, which has at most one event. Its coefficients are written if it has an output or an event,
  /// or else only if `always`.
  void step(Array coefficients, bool always) {
    piece.from = stepper_.t;
    piece.first_row = next_row();
    piece.event = -1;
    if (!has_events()) {
      advance(coefficients, always);
    } else {
      code_.when(
          events_.first_due() < 0, [&] { advance(coefficients, always); }, [&] { stand_still(coefficients); });
      piece.event = events_.first_due();
      code_.when(piece.event >= 0, [&] { take_event(coefficients); });
    }
    piece.past_row = next_row();
  }

  /// For a time within `piece`.
  void state_at(Number t, Input coefficients, Array y) {
    evaluate_polynomial(code_, coefficients, settings_.states(), (t - piece.from) / piece.length, y);
  }

  /// The two sides of the event at the end of `piece`.
  typename System<Code>::Bracket bracket(Input coefficients) {
    state_at(piece.before, coefficients, before_);
    state_at(piece.end, coefficients, after_);
    return {piece.event, piece.before, before_, piece.end, after_};
  }

  /// After restart(), what remember() keeps decides all further steps.
  void restart() { stepper_.restart(); }
  template <class Memory>
  void remember(Memory& memory) {
    stepper_.remember(memory);
    events_.remember(memory);
    memory.keep(stepper_.target, past_run_, passed_, limit_, direction_, is_stopped_);
  }

  Piece<Code> piece;
  Jacobian<Code> jacobians;

 private:
  bool has_events() const { return !settings_.events.empty(); }

  void slope(Number t, Input y, Array result) override { system_.slope(t, y, result); }
  void jacobian(Number t, Input y, Array matrix) override {
    jacobians.evaluate(t, y, [&](Index i, Index j, Number value) { matrix[i * settings_.size + j] = value; });
  }

  Number time_of(Index row) const { return times_[smaller(row, settings_.times - 1)]; }

  template <class Test>
  void pass_rows(const Test& is_reached) {
    code_.while_loop([&] { return next_row() < past_run_ && is_reached(time_of(next_row())); },
                     [&] { stepper_.target += 1; });
  }

  // A run is the outputs that lie in one direction.
  void enter_run() {
    direction_ = where(time_of(next_row()) > stepper_.t, code_.number(1.0), -1);
    past_run_ = next_row() + 1;
    code_.while_loop(
        [&] { return past_run_ < settings_.times && (time_of(past_run_) - time_of(past_run_ - 1)) * direction_ >= 0; },
        [&] { past_run_ += 1; });
    stepper_.horizon = time_of(past_run_ - 1);
    stepper_.longest = longest_step<Number>(settings_, abs(stepper_.horizon - stepper_.t));
  }

  // Finds the discontinuities on either side.
  void enter_interval() {
    limit_ = stepper_.horizon;
    stepper_.restart();
    const std::int64_t count = settings_.discontinuities;
    if (count == 0) return;
    const auto at = [&](Index i) -> Number { return discontinuities_[larger(smaller(i, count - 1), 0)]; };
    const auto is_below = [&](Number t) { return t < stepper_.t || (t == stepper_.t && direction_ > 0); };
    code_.while_loop([&] { return passed_ < count && is_below(at(passed_)); }, [&] { passed_ += 1; });
    code_.while_loop([&] { return passed_ > 0 && !is_below(at(passed_ - 1)); }, [&] { passed_ -= 1; });
    const Number low = at(passed_ - 1), high = at(passed_);
    const auto margin = [&](Number t) { return 2 * settings_.epsilon * abs(t) + std::numeric_limits<float>::min(); };
    stepper_.earliest = where(passed_ > 0, low + margin(low), -kInfinity);
    stepper_.latest = where(passed_ < count, high - margin(high), kInfinity);
    limit_ = where(direction_ > 0, where(passed_ < count, smaller(high, limit_), limit_),
                   where(passed_ > 0, larger(low, limit_), limit_));
  }

  void advance(Array coefficients, bool always) {
    code_.when(stepper_.t == limit_, [&] {
      code_.when(next_row() == past_run_, [&] { enter_run(); });
      enter_interval();
    });
    piece.earliest = stepper_.earliest;
    piece.latest = stepper_.latest;
    FlagVariable<Code> has_event = new_flag(code_, "has_event");
    has_events() ? find_step_to_event(coefficients, has_event) : find_step();
    const auto is_reached = [&](Number time) { return (piece.end - time) * direction_ >= 0; };
    const Flag may_hold_jump = stepper_.follows_rejection() && settings_.refuses_jumps;
    if (!has_events())
      code_.when(may_hold_jump || is_reached(time_of(next_row())) || always, [&] { stepper_.fit(coefficients); });
    stepper_.commit();
    if (settings_.refuses_jumps) {
      // f may jump at an event, so the search for other jumps keeps clear of it.
      const Number end = where(has_event, piece.before - (piece.before - piece.from) / 1000, piece.end);
      const Number duration = abs(stepper_.horizon - piece.from) + abs(piece.from - times_[0]);
      code_.when(may_hold_jump, [&] {
        jumps_.search({piece.from, piece.length, coefficients}, end, duration, next_row());
      });
    }
    pass_rows(is_reached);
  }

  void find_step() {
    stepper_.advance(limit_);
    piece.end = stepper_.end();
    piece.length = piece.end - piece.from;
  }

  // If f changes at an event, a step that goes past it is wrong before it too. Shorter steps then lead up to the event.
  void find_step_to_event(Array coefficients, FlagVariable<Code>& has_event) {
    FlagVariable<Code> is_certain = new_flag(code_, "is_certain");
    const auto judge_event = [&] {
      constexpr double kMostDefect = 2;
      const Number lead = events_.before() - piece.from, theta = lead / piece.length;
      NumberVariable<Code> defect = new_number(code_, "defect");
      code_.loop(1, 4, [&](Index k) {
        defect = larger(stepper_.defect(coefficients, piece.length, theta / code_.number(k)), defect);
      });
      is_certain = theta * defect <= kMostDefect || abs(lead) < 1000 * kEpsilon * abs(piece.from);
      code_.when(!is_certain, [&] {
        stepper_.reject(0.9 * abs(lead));
        events_.rewind(stepper_.t, stepper_.y);
      });
    };
    code_.while_loop([&] { return !is_certain; },
                     [&] {
                       find_step();
                       stepper_.fit(coefficients);
                       has_event = events_.search({piece.from, piece.length, coefficients}, piece.end, next_row());
                       code_.when(has_event, judge_event, [&] { is_certain = true; });
                     });
    code_.when(has_event, [&] {
      events_.confirm(next_row());
      piece.before = events_.before();
      piece.end = events_.after();
    });
  }

  // A piece of no length, for the second of two events that happen together.
  void stand_still(Array coefficients) {
    stepper_.count_try();
    fill_numbers(code_, coefficients, kCoefficients * settings_.states(), 0);
    copy_numbers(code_, stepper_.y, coefficients, settings_.states());
    piece.length = 1;
    piece.before = stepper_.t;
    piece.end = stepper_.t;
  }

  void take_event(Input coefficients) {
    system_.jump(bracket(coefficients), stepper_.y);
    stepper_.t = piece.end;
    stepper_.restart();
    is_stopped_ = events_.take(piece.event);
    events_taken_ += 1;
    events_.restart(stepper_.t, stepper_.y);
  }

  Code& code_;
  System<Code>& system_;
  const Settings& settings_;
  Input times_, discontinuities_;
  Stepper<Code> stepper_;
  Events<Code> events_;
  JumpSearch<Code> jumps_;
  Array coefficients_, before_, after_;
  /// The first output of the next run, and how many discontinuities are earlier than the current interval.
  IndexVariable<Code> past_run_ = new_index(code_, "past_run"), passed_ = new_index(code_, "passed");
  /// The next time that no step may pass, and the sign of the steps.
  NumberVariable<Code> limit_ = new_number(code_, "limit"), direction_ = new_number(code_, "direction");
  NumberVariable<Code> events_taken_ = new_number(code_, "events");
  FlagVariable<Code> is_stopped_ = new_flag(code_, "is_stopped");
};

}  // namespace spool::detail::ode
