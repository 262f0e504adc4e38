// The rules of Odeint and OdeintGradient. They state the equations that the derivatives satisfy, and solve those.
// Differentiating the solver's steps would be wrong wherever steps that suit y do not suit its derivative.
#include <spool/ops/index.hpp>
#include <spool/transforms.hpp>

#include "batch/vmap.hpp"
#include "ode/problem.hpp"
#include "reverse/recorder.hpp"
#include "runtime/function_ref.hpp"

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

// The problem whose blocks are those of `own`, and then their tangents. `directions` are the tangents of y0 and of the
// captures. If there is a `count`, each has a first axis of that many directions.
OdeProblem tangent_problem(const OdeProblem& own, const Vars& directions, std::optional<std::int64_t> count) {
  const std::int64_t blocks = dims(own.y0)[0];
  const auto values = [&](const Var& y) { return slice(y, 0, 0, blocks); };
  // Applies a linear function of the tangents of y and of the captures to each direction.
  const auto pushed = [&](const Var& y, FunctionRef<Var(const Vars&)> push) {
    Vars tangents = directions;
    tangents[0] = slice(y, 0, blocks, dims(y)[0]);
    if (!count) return push(tangents);
    tangents[0] = reshape(tangents[0], {*count, blocks, settled(shape_of(y, 1))});
    const Flags moves = defined_ones(tangents);
    std::erase_if(tangents, [](const Var& tangent) { return !tangent.defined(); });
    const auto push_one = [&](const Vars& moving) {
      Vars all(moves.size());
      distribute(moving, moves, all);
      return push(all);
    };
    return merge_front(map_over(push_one, tangents, Flags(tangents.size(), true))[0]);
  };
  OdeProblem both = own;
  both.y0 = concat({own.y0, count ? merge_front(directions[0]) : directions[0]});
  both.settings = for_derivative(own, defined_ones(std::span(directions).subspan(1))).with("differentiated", blocks);
  both.trace(
      [&](const Var& t, const Var& y) {
        const Vars point = joined({t, values(y)}, own.captures);
        Var slope;
        const Var change = pushed(y, [&](const Vars& tangents) {
          const Pushforward result = jvp(as_function(own.slope), point, joined({Var()}, tangents));
          slope = result.values[0];
          return result.tangents[0];
        });
        return concat({slope, change});
      },
      [&](const Var& t, const Var& y) {
        return Replay(*own.watch)(joined({t, values(y)}, own.captures));
      },
      [&](const EventPoint& whole) {
        const EventPoint at{whole.event, whole.time_before, values(whole.before), whole.time, values(whole.after)};
        const auto cross = [&](const Vars& tangents) {
          return tangent_after_event(own, at, tangents[0], sublist(tangents, 1));
        };
        return concat({Replay(*own.jump)(joined(at.list(), own.captures))[0], pushed(whole.after, cross)});
      });
  return both;
}

// The innermost vmap's count, if that maps all the directions and nothing else, as a Jacobian's does.
std::optional<std::int64_t> count_of_directions(const OdeProblem& problem, const Vars& directions) {
  // Beyond this many, sharing the work on y saves little, and each would be held to the steps of all the others.
  constexpr std::int64_t kMostDirections = 32;
  const Interpreter* vmap = context.top;
  if (!vmap || !is_vmap(*vmap)) return {};
  const auto is_mapped = [&](const Var& x) { return vmap->owns(seen_by(vmap->id(), x)); };
  if (std::ranges::any_of(joined({problem.y0, problem.times, problem.discontinuities}, problem.captures), is_mapped) ||
      std::ranges::any_of(directions, [&](const Var& x) { return x.defined() && !is_mapped(x); }))
    return {};
  const Dim count = dims(wrapper_of(seen_by(vmap->id(), directions[0]))->inner)[0];
  return is_known(count) && count > 0 && count <= kMostDirections ? std::optional(count) : std::nullopt;
}

struct Sensitivity {
  Var rows, tangent, counts;
};

Sensitivity solve_with_tangents(const OdeProblem& problem, Vars directions) {
  const std::int64_t blocks = dims(problem.y0)[0];
  const std::optional<std::int64_t> count = count_of_directions(problem, directions);
  const Interpreter* vmap = context.top;
  const Scoped outside(context.top, count ? vmap->below() : context.top);
  for (Var& direction : directions) {
    if (count && direction.defined()) direction = wrapper_of(seen_by(vmap->id(), direction))->inner;
  }
  const Vars both = tangent_problem(problem, directions, count).solve();
  Var tangent = slice(both[0], 1, blocks, dims(both[0])[1]);
  if (count) {
    tangent = reshape(tangent, {extent(tangent, 0), *count, blocks, settled(shape_of(tangent, 2))});
    tangent = as_example(vmap->id(), move_axis(tangent, 1, 0));
  }
  return {slice(both[0], 1, 0, blocks), tangent, both[1]};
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

  const Sensitivity solved = solve_with_tangents(problem, moving);
  Var tangent = direction.restored(solved.tangent);
  if (!dt.defined()) return tangent;
  const Var speeds = speed_of_rows(problem, solved.rows, solved.counts);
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
