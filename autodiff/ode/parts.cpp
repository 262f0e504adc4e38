#include "ode/parts.hpp"

#include <spool/transforms.hpp>

#include "dispatch/inference.hpp"
#include "reverse/missing_rules.hpp"
#include "reverse/recorder.hpp"

namespace spool::detail {
namespace {

// The cotangents of a state and of the wanted captures, in one vector. `f` takes the state and then the captures.
Var pull_flat(const Call& call, const Function& f, const Vars& inputs, const Var& cotangent) {
  SmallVector<bool, 8> wanted(inputs.size(), false);
  wanted[0] = true;
  for (const std::int64_t capture : call.integers("wanted")) wanted[1 + capture] = true;
  Vars pieces = vjp_of(f, inputs, wanted, {&cotangent, 1});
  for (Var& piece : pieces) piece = cast(reshape(piece, {product(dims(piece))}), float64);
  return concat(pieces);
}

Var pull_slope(const Call& call, const OdeProblem& problem, const Vars& own) {
  const auto slope = [&](const Vars& all) { return Replay(*problem.slope)(joined({own[0]}, all)); };
  return pull_flat(call, slope, joined({own[1]}, problem.captures), own[2]);
}

// The tangent after an event is linear in those before it, so its gradient at zero is its transpose.
Var pull_jump(const Call& call, const OdeProblem& problem, const Vars& own) {
  const EventPoint at = EventPoint::of(own);
  Vars origin(1 + problem.captures.size());
  origin[0] = zeros_like(at.after);
  for (const std::int64_t capture : call.integers("wanted"))
    origin[1 + capture] = zeros_like(problem.captures[capture]);
  const auto tangent = [&](const Vars& all) { return tangent_after_event(problem, at, all[0], sublist(all, 1)); };
  return pull_flat(call, tangent, origin, own.back());
}

// Only the first block is read.
Var slope_along(const Call& /*call*/, const OdeProblem& problem, const Vars& own) {
  const auto slope = [&](const Var& y) { return slice(problem.slope_at(own[0], y), 0, 0, 1); };
  return jvp(slope, {own[1]}, {own[2]}).tangents[0];
}

}  // namespace

// A whole graph keeps its constants, where a subgraph would capture the large ones.
Subgraph trace_part(const Function& f, std::span<const Tensor> inputs) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars arguments;
  for (const Tensor& input : inputs) arguments.push_back(tracer.add_input({}, abstract_of(input)));
  GraphData graph = tracer.finish(f(arguments));
  prune(graph);
  return std::make_shared<const GraphData>(std::move(graph));
}

OdeParts::OdeParts(const Call& call)
    : settings(settings_of(call)),
      refuses_all_jumps(call.text("refused_jumps") == "all"),
      is_gradient(first_capture(call) > kOdeCotangent) {
  const OdeProblem problem = OdeProblem::of(call);
  const std::vector<Tensor> at_event = EventPoint::types(problem.y0);
  const Tensor &time = at_event[3], &state = at_event[4];
  const auto add = [&](OdePart part, const Subgraph& graph, std::vector<Tensor> inputs, Shape result) {
    for (const Var& capture : problem.captures) inputs.push_back(tensor_of(capture));
    parts[part] = {graph, std::move(inputs), {Type{float64, std::move(result)}}};
  };
  const auto derive = [&](OdePart part, const auto& derivative, const std::vector<Tensor>& own, const Shape& result) {
    std::vector<Tensor> inputs = own;
    for (const Var& capture : problem.captures) inputs.push_back(tensor_of(capture));
    const auto of_all = [&](const Vars& all) {
      OdeProblem inside = problem;
      inside.captures = sublist(all, own.size());
      return derivative(call, inside, sublist(all, 0, own.size()));
    };
    add(part, trace_part(of_all, inputs), own, result);
  };

  add(kSlope, problem.slope, {time, state}, state.shape());
  if (problem.watch) {
    add(kWatch, problem.watch, {time, state}, {std::ssize(settings.events)});
    add(kJump, problem.jump, at_event, state.shape());
  }
  if (settings.may_be_implicit() && !has_effects(call.op, call.attrs)) {
    Shape first_block = state.shape();
    first_block[0] = 1;
    try {
      derive(kAlong, slope_along, {time, state, state}, first_block);
      settings.has_jacobian = true;
    } catch (const MissingRules&) {
      settings.has_jacobian = false;  // Differences serve as well, since the Jacobian only steers Newton's method.
    }
  }
  if (!is_gradient) return;

  settings.max_steps = std::min(settings.max_steps, ode::kMaxAdjointSteps);
  result_sizes = {settings.states()};
  for (const std::int64_t capture : call.integers("wanted"))
    parameters += result_sizes.emplace_back(product(dims(problem.captures[capture])));
  derive(kPullSlope, pull_slope, {time, state, state}, {settings.states() + parameters});
  if (!problem.watch) return;
  std::vector<Tensor> with_cotangent = at_event;
  with_cotangent.push_back(state);
  derive(kPullJump, pull_jump, with_cotangent, {settings.states() + parameters});
}

}  // namespace spool::detail
