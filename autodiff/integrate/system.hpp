// What the adaptive integrator is given.
#pragma once

#include <spool/ode_options.hpp>

#include "integrate/code.hpp"

namespace spool::detail::ode {

/// What a solve counts, in this order. The rows that are not reached hold the state at an event that stopped it.
enum Count : std::uint8_t { kSteps, kRejections, kEvents, kRowsReached, kCounts };

/// A solve's report is its counts, and then the time that it got to.
inline constexpr int kReportedTime = kCounts, kReportSize = kCounts + 1;

/// An adjoint's checkpoints take room for the root of max_steps, so a gradient allows no more steps than this.
inline constexpr std::int64_t kMaxAdjointSteps = 100'000'000;

inline constexpr const char* kFlatCrossing =
    "an event's function has no slope where it changes sign, so the event's time has no derivative";

/// All that is known of a problem before it runs.
///
/// The state is `blocks` vectors of `size` elements. The first is y itself, and each other is a derivative of it. Every
/// block has y's own Jacobian on the diagonal, so the implicit method factorises only that.
struct Settings {
  std::int64_t size = 0;
  std::int64_t blocks = 1;
  /// How many times and discontinuities there are.
  std::int64_t times = 0;
  std::int64_t discontinuities = 0;
  std::vector<EventRule> events = {};

  OdeMethod method = OdeMethod::automatic;
  double rtol = 0;
  double atol = 0;
  /// The rounding error of the type in which f computes.
  double epsilon = kEpsilon;
  std::int64_t max_steps = 0;
  /// Zero if none was given.
  double max_step_size = 0;
  /// False only if f is known not to read t.
  bool reads_time = true;
  /// How many elements, from the first on, are being differentiated, and whether to search their slopes for jumps.
  std::int64_t differentiated = 0;
  bool refuses_jumps = false;
  /// Whether System::along() can be called.
  bool has_jacobian = false;

  std::int64_t states() const { return size * blocks; }
  bool may_be_explicit() const { return method != OdeMethod::radau; }
  bool may_be_implicit() const {
    return method == OdeMethod::radau || (method == OdeMethod::automatic && size <= kMaxAutomaticallyStiff);
  }
};

/// Where a solve starts, and what it passes. The discontinuities ascend.
template <class Code>
struct Course {
  typename Code::Input y0, times, discontinuities;
};

/// The functions of a problem. Each writes its last argument.
template <class Code>
class System {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;
  using Input = typename Code::Input;

  /// An event is located between two neighbouring points, one on each side of its zero.
  struct Bracket {
    Index event;
    Number time_before;
    Input before;
    Number time;
    Input after;
  };

  System() = default;
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  virtual ~System() = default;

  virtual void slope(Number t, Input y, Array result) = 0;
  /// The derivative of the slope in y, along `direction`.
  virtual void along(Number /*t*/, Input /*y*/, Input /*direction*/, Array /*result*/) {}
  /// A value for each event, which happens where that changes sign.
  virtual void watch(Number t, Input y, Array values) = 0;
  virtual void jump(const Bracket& at, Array next) = 0;

  /// For the adjoint: from a cotangent of those two results to one of y, followed by one of the parameters.
  virtual void pull_slope(Number /*t*/, Input /*y*/, Input /*cotangent*/, Array /*result*/) {}
  virtual void pull_jump(const Bracket& /*at*/, Input /*cotangent*/, Array /*result*/) {}

  /// Whether the slope may branch on something that is being differentiated, or on such a thing other than y.
  virtual bool may_branch(Number /*t*/, Input /*y*/, bool /*captured_only*/) { return true; }

  /// Sets the code that the functions run in, and which hears of their failures.
  void run_in(Code& code) { code_ = &code; }

 protected:
  Code& code() const { return *code_; }

 private:
  Code* code_ = nullptr;
};

/// The Jacobian of y's own slope. It only steers Newton's method, so it need not be exact.
template <class Code>
class Jacobian {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;

  Jacobian(Code& code, System<Code>& system, const Settings& settings)
      : code_(code),
        system_(system),
        settings_(settings),
        direction_(code.array(settings.may_be_implicit() ? settings.states() : 0)),
        column_(code.array(settings.may_be_implicit() ? settings.states() : 0)),
        base_(code.array(settings.may_be_implicit() && !settings.has_jacobian ? settings.states() : 0)) {}

  /// Calls `put(row, column, value)` for each entry. One that is not finite is given as zero.
  template <class Put>
  void evaluate(Number t, typename Code::Input y, const Put& put) {
    const auto put_column = [&](Index j, const auto& entry) {
      code_.loop(settings_.size, [&](Index i) {
        const Number value = entry(i);
        put(i, j, where(isfinite(value), value, 0));
      });
    };
    if (settings_.has_jacobian) {
      fill_numbers(code_, direction_, settings_.states(), 0);
      return code_.loop(settings_.size, [&](Index j) {
        direction_[j] = 1;
        system_.along(t, y, direction_, column_);
        direction_[j] = 0;
        put_column(j, [&](Index i) -> Number { return column_[i]; });
      });
    }
    const double root = std::sqrt(settings_.epsilon);
    const Number magnitude = largest(code_, settings_.size, [&](Index i) -> Number { return y[i]; });
    const Number least = where(magnitude > 0, root * std::sqrt(root) * magnitude, settings_.atol / 100);
    system_.slope(t, y, base_);
    copy_numbers(code_, y, direction_, settings_.states());
    code_.loop(settings_.size, [&](Index j) {
      const Number change = larger(root * abs(y[j]), least);
      direction_[j] = y[j] + change;
      system_.slope(t, direction_, column_);
      direction_[j] = y[j];
      put_column(j, [&](Index i) -> Number { return (column_[i] - base_[i]) / change; });
    });
  }

 private:
  Code& code_;
  System<Code>& system_;
  const Settings& settings_;
  Array direction_, column_, base_;
};

}  // namespace spool::detail::ode
