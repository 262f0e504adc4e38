// The schemas of Odeint and OdeintGradient.
#include <cmath>

#include "catalogue.hpp"
#include "ode/parts.hpp"

namespace spool::detail {
namespace {

void check_numbers(const Call& call) {
  const auto is_in = [&](std::string_view name, double least, double most) {
    return call.number(name) >= least && call.number(name) <= most;
  };
  constexpr double kLargest = std::numeric_limits<double>::max(), kLeast = std::numeric_limits<double>::min();
  call.require(is_in("rtol", 0, kLargest) && is_in("atol", kLeast, kLargest),
               "rtol is {} and atol {}, but rtol must not be negative and atol must be positive", call.number("rtol"),
               call.number("atol"));
  call.require(is_in("epsilon", ode::kEpsilon, 0.01), "epsilon is {}, which is no float's", call.number("epsilon"));
  call.require(call.number("max_step_size") >= 0, "max_step_size is {}", call.number("max_step_size"));
  call.require(call.integer("max_steps") > 0, "max_steps is {}", call.integer("max_steps"));
}

void check_function(const Call& call, std::string_view name, const std::vector<Tensor>& own, const Shape& shape) {
  const Vars arguments = joined({own.begin(), own.end()}, call.inputs.subspan(first_capture(call)));
  const Type result = infer_subgraph({call.op, call.inputs, call.attrs, 1}, name, arguments)[0];
  call.require(result.dtype == float64 && may_equal(result.shape, shape), "\"{}\" gives {}, but must give {}", name,
               describe(result.dtype, result.shape), describe(float64, shape));
}

void check_events(const Call& call, const std::vector<Tensor>& at_event) {
  const int given = call.has("watch") + call.has("jump") + call.has("crossings") + call.has("stops");
  if (given == 0) return;
  call.require(given == 4 && call.integers("crossings").size() == call.integers("stops").size() &&
                   !call.integers("stops").empty(),
               "events need \"watch\" and \"jump\", and \"crossings\" and \"stops\" with an element for each");
  for (const std::int64_t crossing : call.integers("crossings"))
    call.require(crossing >= -1 && crossing <= 1, "a crossing is {}, but must be -1, 0 or 1", crossing);
  check_function(call, "watch", {at_event[3], at_event[4]}, {std::ssize(call.integers("stops"))});
  check_function(call, "jump", at_event, call.shape());
}

// Checks what the two operators share, and gives the shape of the rows.
Shape infer_rows(const Call& call) {
  for (std::size_t i = 0; i < first_capture(call); ++i)
    call.require(call.dtype(i) == float64, "input {} is {}, but must be float64", i, call.dtype(i));
  call.require(call.rank() > 0 && is_known(call.shape()[0]) && call.shape()[0] > 0,
               "y0 has the shape {}, but needs a first axis with a fixed number of blocks", call.shape());
  call.require(call.rank(kOdeTimes) == 1 && call.shape(kOdeTimes)[0] != 0 && call.rank(kOdeDiscontinuities) == 1,
               "the times and the discontinuities must be vectors, with at least one time");
  call.require(call.integer("differentiated") >= 0 && call.integer("differentiated") < call.shape()[0],
               "\"differentiated\" is {}, but y0 has {} blocks", call.integer("differentiated"), call.shape()[0]);
  check_numbers(call);
  const std::vector<Tensor> at_event = EventPoint::types(call[kOdeStart]);
  check_function(call, "slope", {at_event[3], at_event[4]}, call.shape());
  check_events(call, at_event);
  return concatenated(call.shape(kOdeTimes), call.shape());
}

Types infer_odeint(const Call& call) { return {{float64, infer_rows(call)}, {int64, {ode::kCounts}}}; }

Types infer_odeint_gradient(const Call& call) {
  const Shape rows = infer_rows(call);
  call.require(may_equal(call.shape(kOdeCotangent), rows), "the cotangent has the shape {}, but the rows have {}",
               call.shape(kOdeCotangent), rows);
  Types types = {call.type()};
  const auto captures = static_cast<std::int64_t>(call.size() - first_capture(call));
  std::int64_t last = -1;
  for (const std::int64_t capture : call.integers("wanted")) {
    call.require(capture > std::exchange(last, capture) && capture < captures &&
                     is_float(call.dtype(first_capture(call) + capture)),
                 "\"wanted\" must list captures that are floats, in ascending order");
    types.push_back({float64, call.shape(first_capture(call) + capture)});
  }
  call.require(types.size() == call.outputs, "has {} results, but needs {}", call.outputs, types.size());
  return types;
}

OpDef solver_operator() {
  return {.typed = {},
          .attrs = {required_attr("slope", AttrKind::graph), optional_attr("watch", AttrKind::graph),
                    optional_attr("jump", AttrKind::graph), optional_attr("crossings", AttrKind::integers),
                    optional_attr("stops", AttrKind::integers),
                    choice_attr("method", {"automatic", "dormand_prince", "radau"}), number_attr("rtol", 1e-6),
                    number_attr("atol", 1e-8), number_attr("epsilon", ode::kEpsilon), integer_attr("max_steps", 100000),
                    number_attr("max_step_size", 0), integer_attr("differentiated", 0),
                    choice_attr("refused_jumps", {"none", "in_state", "all"})},
          .control_flow = ControlFlow::solver,
          .execution = {.evaluate = evaluate_odeint, .drive = drive_odeint, .emit = emit_odeint},
          .batch = batch_solver};
}

}  // namespace

OpDef odeint_operator() {
  OpDef op = solver_operator();
  op.name = "Odeint";
  op.doc =
      "Solves dy/dt = `slope`(t, y, captures…) with error control. The outputs are y at each time, and the counts of "
      "steps, rejected steps, events and rows reached. See file-format.md.";
  op.signature = "y0, times, discontinuities, captures…";
  op.inputs = {kOdeCotangent, Arity::kAny};
  op.outputs = {2};
  op.infer = infer_odeint;
  op.derivative = {.saves_inputs = InputSet::all(), .saves_outputs = true, .vjp = odeint_vjp, .jvp = odeint_jvp};
  return op;
}

OpDef odeint_gradient_operator() {
  OpDef op = solver_operator();
  op.name = "OdeintGradient";
  op.doc =
      "From a cotangent of Odeint's rows to those of y0 and of the `wanted` captures, as float64, by the adjoint "
      "equation.";
  op.signature = "y0, times, discontinuities, cotangent, captures…";
  op.inputs = {kOdeCotangent + 1, Arity::kAny};
  op.outputs = {1, Arity::kAny};
  op.attrs.push_back(required_attr("wanted", AttrKind::integers));
  op.infer = infer_odeint_gradient;
  op.derivative = {.saves_inputs = InputSet::all(), .vjp = odeint_gradient_vjp, .jvp = odeint_gradient_jvp};
  return op;
}

}  // namespace spool::detail
