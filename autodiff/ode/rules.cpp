// The rules of Odeint and OdeintGradient. They state the equations that the derivatives satisfy, and solve those.
// Differentiating the solver's steps would be wrong wherever steps that suit y do not suit its derivative.
#include <spool/ops/index.hpp>
#include <spool/transforms.hpp>

#include "batch/vmap.hpp"
#include "ode/problem.hpp"
#include "reverse/recorder.hpp"

namespace spool::detail {
namespace {

using Flags = SmallVector<bool, 8>;

Flags defined_ones(std::span<const Var> values) {
  Flags flags;
  for (const Var& value : values) flags.push_back(value.defined());
  return flags;
}

// The tolerances apply to a direction whose largest element is 1. One that is not finite makes the result NaN.
class Direction {
 public:
  explicit Direction(std::span<const Var> tangents) {
    Vars sizes;
    for (const Var& tangent : tangents) {
      if (!tangent.defined()) continue;
      // The zero keeps an empty tangent from having no maximum.
      const Var size = reduce_max(concat({reshape(abs(stop_gradient(tangent)), {-1}), zeros({1}, tangent.dtype())}));
      sizes.push_back(cast(size, float64));
    }
    const Var size = reduce_max(stack(sizes));
    is_finite_ = size <= std::numeric_limits<double>::max();
    unit_ = where(size == 0, 1, size + 0 * size);
  }

  Var normalised(const Var& tangent) const {
    if (!tangent.defined()) return {};
    return cast(where(is_finite_, cast(tangent, float64) / unit_, 0), tangent.dtype());
  }
  Var restored(const Var& tangent) const { return tangent * unit_; }

 private:
  Var is_finite_, unit_;
};

// The problem whose blocks are those of `own`, and then their tangents.
OdeProblem tangent_problem(const OdeProblem& own, const Var& start, const Vars& capture_tangents) {
  const std::int64_t blocks = dims(own.y0)[0];
  const auto values = [&](const Var& y) { return slice(y, 0, 0, blocks); };
  const auto tangents = [&](const Var& y) { return slice(y, 0, blocks, 2 * blocks); };
  OdeProblem both = own;
  both.y0 = concat({own.y0, start});
  both.settings = for_derivative(own, defined_ones(capture_tangents));
  both.trace(
      [&](const Var& t, const Var& y) {
        const Pushforward slope = jvp(as_function(own.slope), joined({t, values(y)}, own.captures),
                                      joined({Var(), tangents(y)}, capture_tangents));
        return concat({slope.values[0], slope.tangents[0]});
      },
      [&](const Var& t, const Var& y) {
        return Replay(*own.watch)(joined({t, values(y)}, own.captures));
      },
      [&](const EventPoint& whole) {
        const EventPoint at{whole.event, whole.time_before, values(whole.before), whole.time, values(whole.after)};
        return concat({Replay(*own.jump)(joined(at.list(), own.captures))[0],
                       tangent_after_event(own, at, tangents(whole.after), capture_tangents)});
      });
  return both;
}

// How each row changes with its own time. One that lies after a stop does not.
Var speed_of_rows(const OdeProblem& problem, const Var& rows, const Var& counts) {
  const Function slope = [&](const Var& t, const Var& y) { return problem.slope_at(t, y); };
  const Var speeds = map_over(slope, Vars{problem.times, rows}, Flags(2, true))[0];
  const Var is_reached = positions(problem.times, 0) < counts[int{ode::kRowsReached}];
  return where(with_example_rank(is_reached, problem.y0.rank()), speeds, 0);
}

// The tangent of an Odeint's rows. `tangents` has one for each of its inputs.
Var tangent_of_rows(const OdeProblem& problem, std::span<const Var> tangents) {
  const Var& dt = tangents[kOdeTimes];
  Var start = tangents[kOdeStart].defined() ? tangents[kOdeStart] : zeros_like(problem.y0);
  if (dt.defined()) start = start - chain_mul(dt[0], problem.slope_at(problem.times[0], problem.y0));
  Vars moving = joined({start}, tangents.subspan(kOdeCotangent));
  const Direction direction(moving);
  for (Var& tangent : moving) tangent = direction.normalised(tangent);

  const Vars both = tangent_problem(problem, moving[0], sublist(moving, 1)).solve();
  const std::int64_t blocks = dims(problem.y0)[0];
  const Var tangent = direction.restored(slice(both[0], 1, blocks, 2 * blocks));
  if (!dt.defined()) return tangent;
  const Var speeds = speed_of_rows(problem, slice(both[0], 1, 0, blocks), both[1]);
  return tangent + chain_mul(with_example_rank(dt, problem.y0.rank()), speeds);
}

void check_differentiable(const Call& call, bool discontinuities_move) {
  if (has_effects(call.op, call.attrs)) refuse_to_repeat_effects(call);
  call.require(!discontinuities_move, "its discontinuities are fixed, and have no derivative");
}

// An OdeintGradient's results belong to these inputs.
std::vector<std::size_t> inputs_of_results(const Call& call) {
  std::vector<std::size_t> inputs = {kOdeStart};
  for (const std::int64_t capture : call.integers("wanted")) inputs.push_back(first_capture(call) + capture);
  return inputs;
}

// From an OdeintGradient's inputs to the tangent of the rows, along one direction for each of those inputs.
Function tangent_as_function(const Call& call, Vars directions) {
  directions.erase(directions.begin() + kOdeCotangent);
  return [&call, directions](const Vars& inputs) {
    return tangent_of_rows(OdeProblem::of({call.op, inputs, call.attrs, call.outputs}), directions);
  };
}

bool any_defined(std::span<const Var> values) { return std::ranges::any_of(values, &Var::defined); }

}  // namespace

// The values come from a solve of their own, so that they do not depend on the direction.
void odeint_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  check_differentiable(call, tangents[kOdeDiscontinuities].defined());
  apply(call, outputs);
  output_tangents[0] = tangent_of_rows(OdeProblem::of(call), tangents);
}

void odeint_vjp(const Backward& call, std::span<Var> gradients) {
  check_differentiable(call, call.wanted[kOdeDiscontinuities]);
  if (!call.cotangent().defined()) return;
  OdeProblem problem = OdeProblem::of(call);
  const std::span<const bool> moving = call.wanted.subspan(kOdeCotangent);
  problem.settings = for_derivative(problem, moving);
  Shape wanted;
  for (std::size_t i = 0; i < moving.size(); ++i) {
    if (moving[i]) wanted.push_back(static_cast<std::int64_t>(i));
  }
  const Vars results = problem.gradient(call.cotangent(), wanted);
  if (call.wanted[kOdeStart]) gradients[kOdeStart] = results[0];
  for (std::size_t k = 0; k < wanted.size(); ++k)
    gradients[kOdeCotangent + wanted[k]] = cast(results[k + 1], problem.captures[wanted[k]].dtype());
  if (!call.wanted[kOdeTimes]) return;

  const Var speeds = speed_of_rows(problem, call.results[0], call.results[1]);
  const Var own = sum_like(chain_mul(call.cotangent(), speeds), with_example_rank(problem.times, problem.y0.rank()));
  const Var of_start = sum(chain_mul(results[0], speeds[0]));
  gradients[kOdeTimes] = reshape_like(own, problem.times) - where(positions(problem.times, 0) == 0, of_start, 0);
}

// The results are Jᵀc, so their product with any v is c · Jv. That is differentiated in reverse.
void odeint_gradient_vjp(const Backward& call, std::span<Var> gradients) {
  check_differentiable(call, call.wanted[kOdeDiscontinuities]);
  if (!any_defined(call.cotangents)) return;
  Vars directions(call.size());
  const std::vector<std::size_t> inputs = inputs_of_results(call);
  for (std::size_t j = 0; j < inputs.size(); ++j) {
    if (call.cotangents[j].defined()) directions[inputs[j]] = cast(call.cotangents[j], call.dtype(inputs[j]));
  }
  const Function tangent = tangent_as_function(call, directions);
  Flags wanted(call.wanted.begin(), call.wanted.end());
  wanted[kOdeCotangent] = false;
  if (std::ranges::count(wanted, true) > 0)
    distribute(vjp_of(tangent, call.inputs, wanted, Vars{call[kOdeCotangent]}), wanted, gradients);
  if (call.wanted[kOdeCotangent]) gradients[kOdeCotangent] = tangent(call.from(0))[0];
}

// The Hessian of c · y is symmetric, so the same reverse pass gives the tangent.
void odeint_gradient_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  check_differentiable(call, tangents[kOdeDiscontinuities].defined());
  apply(call, outputs);
  Vars directions = sublist(tangents, 0);
  if (const Var change = std::exchange(directions[kOdeCotangent], {}); change.defined())
    std::ranges::copy(OdeProblem::of(call).gradient(change, call.integers("wanted")), output_tangents);
  if (!any_defined(directions)) return;
  Flags wanted(call.size(), false);
  for (const std::size_t i : inputs_of_results(call)) wanted[i] = true;
  const Vars products = vjp_of(tangent_as_function(call, directions), call.inputs, wanted, Vars{call[kOdeCotangent]});
  for (std::size_t j = 0; j < call.outputs; ++j) {
    const Var product = cast(products[j], float64);
    output_tangents[j] = output_tangents[j].defined() ? output_tangents[j] + product : product;
  }
}

}  // namespace spool::detail
