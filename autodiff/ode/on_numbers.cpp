// solve_ode() on doubles, and the checks that its templates share.
#include <spool/ode.hpp>

#include "integrate/run.hpp"
#include "runtime/allocation.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

class MapSystem final : public ode::System<ode::Running> {
 public:
  MapSystem(const OdeMap<double>& map, const ScalarSolve& solve, std::size_t states)
      : map_(map), solve_(solve), state_(states) {}

  void slope(double t, const double* y, double* result) override { evaluate({}, t, y, result, state_.size()); }
  void watch(double t, const double* y, double* values) override {
    evaluate({OdeRequest::watch}, t, y, values, solve_.events.size());
  }
  void jump(const Bracket& at, double* next) override {
    const OdeRequest request{OdeRequest::jump, static_cast<std::size_t>(at.event), at.time_before, at.before};
    evaluate(request, at.time, at.after, next, state_.size());
  }
  bool may_branch(double t, const double* y, bool captured_only) override {
    return !solve_.may_branch || solve_.may_branch(t, y, captured_only);
  }

 private:
  void evaluate(const OdeRequest& request, double t, const double* y, double* result, std::size_t count) {
    std::copy_n(y, state_.size(), state_.begin());
    std::copy_n(map_(request, t, state_).begin(), count, result);
  }

  const OdeMap<double>& map_;
  const ScalarSolve& solve_;
  std::vector<double> state_;
};

}  // namespace

std::vector<double> integrate(const OdeMap<double>& map, const std::vector<double>& y0, ScalarSolve& solve) {
  const OdeOptions& options = solve.options;
  std::vector<double> discontinuities = options.discontinuities;
  std::ranges::sort(discontinuities);
  const ode::Settings settings{.size = static_cast<std::int64_t>(solve.size),
                               .blocks = static_cast<std::int64_t>(solve.size == 0 ? 1 : y0.size() / solve.size),
                               .times = std::ssize(solve.times),
                               .discontinuities = std::ssize(discontinuities),
                               .events = solve.events,
                               .method = options.method,
                               .rtol = options.rtol,
                               .atol = options.atol,
                               .epsilon = solve.epsilon,
                               .max_steps = options.max_steps,
                               .max_step_size = options.max_step_size,
                               .differentiated = static_cast<std::int64_t>(solve.differentiated),
                               .refuses_jumps = solve.differentiated > 0};
  const std::unique_ptr<double[], FreeArray> memory(
      static_cast<double*>(allocate_array(ode::forward_bytes(settings), "odeint")));
  std::vector<double> rows(solve.times.size() * y0.size());
  MapSystem system(map, solve, y0.size());
  const ode::Outcome outcome = ode::run_forward(
      system, settings, {y0.data(), solve.times.data(), discontinuities.data()}, memory.get(), rows.data());
  if (outcome.fault) fail("odeint: {}", ode::describe_failure(outcome));
  solve.steps = outcome.report[ode::kSteps];
  solve.rejections = outcome.report[ode::kRejections];
  solve.events_taken = outcome.report[ode::kEvents];
  solve.rows_reached = static_cast<std::size_t>(outcome.report[ode::kRowsReached]);
  return rows;
}

void check_time_count(std::size_t count) {
  if (count == 0) fail("odeint: there are no times, but there must be at least one");
}

void check_state_count(const char* function, std::size_t given, std::size_t states) {
  if (given != states) fail("odeint: {} has {} elements, but y has {}", function, given, states);
}

void check_order_of_moving_time(int order, bool takes_scalar_time) {
  constexpr int kOrderOfRk4 = 4;
  if (order > kOrderOfRk4)
    fail("odeint: on scalars, derivatives through an event or a time go up to order 4: use Vars");
  if (order > 1 && !takes_scalar_time)
    fail(
        "odeint: a second derivative through an event needs f(t, y) to take t in the state's type, and not as a "
        "double");
}

void check_crossing_rate(double rate, std::size_t event) {
  if (!(std::abs(rate) > 0)) fail("odeint: at event {}, {}", event, ode::kFlatCrossing);
}

void throw_plain_time() {
  fail(
      "odeint: the solver chooses t when the graph runs, so under trace, compile, vmap or scan, or with Vars inside f, "
      "f(t, y) must take t in the state's type, and not as a double. With OdeOptions::steps it may be a double");
}

}  // namespace spool::detail
