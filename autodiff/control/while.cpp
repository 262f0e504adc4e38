// While: its schema, and how it runs. Its rules are in while_rules.cpp.
#include "control/while.hpp"

#include <spool/control.hpp>

#include "catalogue.hpp"
#include "control/assigning.hpp"
#include "control/loops.hpp"
#include "runtime/function_ref.hpp"

namespace spool {
namespace detail {
namespace {

Types infer_while(const Call& call) {
  const ScanParts parts(call);
  call.require(parts.states > 0 && call.dtype() == boolean && call.rank() == 0,
               "the first state says whether to go on, so it must be a bool of rank 0");
  const std::vector<Tensor> own = state_types(call.inputs.first(parts.states));
  return infer_loop(call, parts, joined({own.begin(), own.end()}, call.inputs.subspan(parts.states)));
}

// Gives the results of each step to `stack`, and returns the last state.
Vars take_steps(const Call& call, FunctionRef<void(std::int64_t step, std::span<const Var> rows)> stack) {
  const ScanParts parts(call);
  const Replay body(*call.graph("body"));
  Vars arguments = call.from(0);
  std::int64_t step = 0;
  for (; step < parts.length && tensor_of(arguments[0]).item<bool>(); ++step) {
    Vars results = body(arguments);
    for (std::size_t j = 0; j < parts.states; ++j) {
      call.require(dims(results[j]) == call.shape(j), "state {} changes shape from {} to {}", j, call.shape(j),
                   dims(results[j]));
      arguments[j] = std::move(results[j]);
    }
    stack(step, std::span(results).subspan(parts.states));
  }
  if (call.has("message") && tensor_of(arguments[0]).item<bool>()) call.fail_because(call.text("message"));
  arguments.resize(parts.states);
  return arguments;
}

bool evaluate_while(const Call& call, Var* outputs) {
  const Types types = infer_while(call);
  const std::size_t states = ScanParts(call).states;
  for (std::size_t j = states; j < call.outputs; ++j) {
    call.require(is_known(types[j].shape), "the shape of result {} depends on the data", j);
    outputs[j] = tensor_of(filled(0, types[j].dtype, types[j].shape)).to(context.device).clone();
  }
  const Vars last = take_steps(call, [&](std::int64_t step, std::span<const Var> rows) {
    for (std::size_t j = 0; j < rows.size(); ++j)
      row_view(tensor_of(outputs[states + j]), step).copy_from(tensor_of(rows[j]));
  });
  for (std::size_t j = 0; j < states; ++j) outputs[j] = tensor_of(last[j]).clone();
  return true;
}

// The reverse rule runs the steps again, which a kernel with effects does not allow. A tape then records each step.
std::optional<Vars> record_each_step(const Call& call) {
  const auto is_traced = [](const Var& input) { return is_abstract(tensor_of(input)); };
  if (!has_effects(call.op, call.attrs) || active_tracer() || std::ranges::any_of(call.inputs, is_traced) ||
      infer_while(call).size() > ScanParts(call).states)
    return {};
  return take_steps(call, [](std::int64_t, std::span<const Var>) {});
}

void emit_while(const Emission& call) {
  ir::Builder& code = call.code;
  const ScanParts parts(call);
  std::vector<Tensor> types = state_types(call.inputs.first(parts.states));
  for (const Var& capture : call.inputs.subspan(parts.states)) types.push_back(tensor_of(capture));
  const EmittedLoop loop(call, parts, types);

  const ir::Reference go = *call.output_arrays[0], steps = code.variable("steps", ir::kIndex, 0);
  // An index may have only 32 bits, which is enough for any stacked result but not for every limit.
  const ir::Reference left = code.variable("left", int64, code.constant(int64, parts.length));
  code.while_loop([&] { return go && left > 0; },
                  [&] {
                    loop.step(steps);
                    left -= 1;
                    if (call.outputs > parts.states) steps += 1;
                  });
  if (call.has("message")) code.fail_with_message(go, ir::Status::no_convergence, call.text("message"));
  for (std::size_t j = parts.states; j < call.outputs; ++j) {
    const std::int64_t row = product(call.results[j].shape, 1, call.results[j].shape.size());
    code.loop("i", steps * row, parts.length * row, [&](const ir::Value& i) { call.output_arrays[j][i] = 0; });
  }
}

}  // namespace

std::vector<Tensor> state_types(std::span<const Var> state) {
  std::vector<Tensor> types;
  for (const Var& value : state) types.push_back(make_abstract(value.dtype(), dims(value)));
  return types;
}

WhileLoop WhileLoop::of(const Call& call) {
  const ScanParts parts(call);
  return {as_function(call.graph("body")), sublist(call.inputs, 0, parts.states), call.from(parts.states), parts.length,
          call.has("message") ? std::optional(call.text("message")) : std::nullopt};
}

Vars WhileLoop::run() const {
  const OpDef& definition = defined_once<while_operator>();
  const AssigningClosure traced =
      trace_assigning([&](const Vars& now) { return body(joined(now, captures)); }, state_types(state));
  if (!traced.assigned.empty()) {
    return with_assigned_as_state(traced, state, [&](const Function& wider_step, const Vars& wider) {
      return WhileLoop{wider_step, wider, {}, max_steps, message}.run();
    });
  }
  const Closure& step = traced.closure;
  Attrs attrs{{"body", step.graph}, {"num_captures", std::ssize(step.captures)}, {"max_steps", max_steps}};
  if (message) attrs = attrs.with("message", *message);
  return definition.apply_all(joined(state, step.captures), attrs, step.graph->outputs.size());
}

OpDef while_operator() {
  return {
      .name = "While",
      .doc =
          "Runs `body` on the state and the captures for as long as the first state, a bool, is true. It stops "
          "after `max_steps`, and then fails with `message` if there is one. The outputs are the last state, then "
          "the body's further outputs, stacked and padded with zeros to `max_steps` rows.",
      .signature = "condition, state…, captures…",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .typed = {},
      .attrs = {required_attr("body", AttrKind::graph), integer_attr("num_captures", 0),
                required_attr("max_steps", AttrKind::integer), optional_attr("message", AttrKind::text)},
      .control_flow = ControlFlow::while_loop,
      .infer = infer_while,
      .execution = {.evaluate = evaluate_while, .emit = emit_while},
      .derivative = {.saves_inputs = InputSet::all(), .vjp = while_vjp, .jvp = while_jvp, .unfold = record_each_step},
      .batch = batch_while};
}

}  // namespace detail

using namespace detail;

Vars while_loop(const Function& condition, const Function& step, const Vars& state, const WhileOptions& options) {
  if (state.empty()) fail("while_loop: there is no state");
  if (options.max_steps < 0) fail("while_loop: max_steps is {}, but must not be negative", options.max_steps);
  const auto goes_on = [&](const Vars& now) {
    const Vars results = condition(now);
    if (results.size() != 1) fail("while_loop: the condition has {} results, but must have one", results.size());
    if (results[0].dtype() != boolean || !may_equal(product(dims(results[0])), 1))
      fail("while_loop: the condition is {}, but must be one bool", describe(results[0].dtype(), dims(results[0])));
    return Vars{results[0].rank() == 0 ? results[0] : reshape(results[0], Shape())};
  };
  const auto body = [&](const Vars& all) {
    const Vars now = sublist(all, 1), next = step(now);
    if (next.size() != now.size()) fail("while_loop: the step has {} results for {} states", next.size(), now.size());
    for (std::size_t i = 0; i < now.size(); ++i) {
      if (next[i].dtype() == now[i].dtype() && may_equal(dims(next[i]), dims(now[i]))) continue;
      fail("while_loop: state {} starts as {}, but a step makes it {}", i, describe(now[i].dtype(), dims(now[i])),
           describe(next[i].dtype(), dims(next[i])));
    }
    return joined(goes_on(next), next);
  };
  const std::string message = text("the condition still holds after max_steps = {} steps", options.max_steps);
  return sublist(WhileLoop{body, joined(goes_on(state), state), {}, options.max_steps, message}.run(), 1);
}

}  // namespace spool
