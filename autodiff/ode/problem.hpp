// The operators Odeint and OdeintGradient, taken apart for their rules.
//
// A state is float64, and its first axis runs over blocks: y itself, and then its derivatives. The forward rule adds
// blocks, so derivatives of any order are again one Odeint, whose error control sees them all.
#pragma once

#include "control/subgraphs.hpp"
#include "integrate/system.hpp"

namespace spool::detail {

/// The inputs of Odeint that come before its captures. OdeintGradient has the rows' cotangent after them.
enum OdeInput : std::uint8_t { kOdeStart, kOdeTimes, kOdeDiscontinuities, kOdeCotangent };

/// The point just before an event's function changed sign, and the point just after.
struct EventPoint {
  /// The event's position, as a float64.
  Var event;
  Var time_before, before, time, after;

  static constexpr std::size_t kSize = 5;
  static EventPoint of(std::span<const Var> all) { return {all[0], all[1], all[2], all[3], all[4]}; }
  Vars list() const { return {event, time_before, before, time, after}; }
  static std::vector<Tensor> types(const Var& state);
};

struct OdeProblem {
  Var y0, times, discontinuities;
  Vars captures;
  /// These take t and y, and then the captures. `watch` gives a vector with an element for each event.
  Subgraph slope, watch;
  /// From an EventPoint and the captures to the next state.
  Subgraph jump;
  /// The attributes that are not graphs.
  Attrs settings;

  static OdeProblem of(const Call& call);

  /// Sets the graphs and the captures from functions that may capture any Var. Without events only `f` is called.
  void trace(const Function& f, const Function& watches, const std::function<Var(const EventPoint&)>& jumps);

  Var slope_at(const Var& t, const Var& y) const;

  /// Applies an Odeint, and gives the rows and the counts.
  Vars solve() const;
  /// Applies an OdeintGradient, and gives the cotangents of y0 and of the captures at the `wanted` positions.
  Vars gradient(const Var& cotangent, const Shape& wanted) const;
};

/// The position of a call's first capture.
std::size_t first_capture(const Call& call);

/// What the integrator needs to know of a call whose sizes are known.
ode::Settings settings_of(const Call& call);

/// The attributes for a call's derivative in the `moving` captures, which say what a jump in the slope would mean.
Attrs for_derivative(const OdeProblem& problem, std::span<const bool> moving);

/// How the state after an event changes, for a `tangent` of the state before it and tangents of the captures. Both
/// states are at a fixed time, so this includes what the event's own change of time does.
Var tangent_after_event(const OdeProblem& problem, const EventPoint& at, const Var& tangent,
                        std::span<const Var> capture_tangents);

/// The rules of the two operators.
void odeint_vjp(const Backward& call, std::span<Var> gradients);
void odeint_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents);
void odeint_gradient_vjp(const Backward& call, std::span<Var> gradients);
void odeint_gradient_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents);
Vars batch_solver(const Batched& call);

}  // namespace spool::detail
