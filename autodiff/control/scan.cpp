#include <cmath>
#include <spool/control.hpp>
#include <spool/transforms.hpp>

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "control/assigning.hpp"
#include "control/lookups.hpp"
#include "control/loops.hpp"
#include "reverse/recorder.hpp"

namespace spool {
namespace detail {
namespace {

// Over more steps than this, totals of float32 gradients are kept in float64, so that their error does not grow.
constexpr Dim kMaxNarrowSteps = 1024;

// Inference must not use the known elements of a state or a sequence, because they change from step to step.
std::vector<Tensor> step_types(std::span<const Var> state, std::span<const Var> sequences) {
  std::vector<Tensor> types;
  for (const Var& value : state) types.push_back(make_abstract(value.dtype(), dims(value)));
  for (const Var& value : sequences) {
    if (value.rank() == 0) fail("Scan: a sequence is a scalar, with no axis to run along");
    types.push_back(make_abstract(value.dtype(), part(dims(value), 1, value.rank())));
  }
  return types;
}

// A Scan node taken apart, for its rules.
struct Loop : ScanParts {
  explicit Loop(const Call& call)
      : ScanParts(call),
        body(as_function(call.graph("body"))),
        state(sublist(call.inputs, 0, states)),
        elements(sublist(call.inputs, states, sequences)),
        captures(call.from(states + sequences)),
        options{call.has("length") ? call.integer("length") : -1, call.flag("reverse")} {}

  Function body;
  Vars state, elements, captures;
  ScanOptions options;
};

Types infer(const Call& call) {
  const Loop loop(call);
  const std::vector<Tensor> own = step_types(loop.state, loop.elements);
  return infer_loop(call, loop, joined({own.begin(), own.end()}, loop.captures));
}

bool evaluate(const Call& call, Var* outputs) {
  const Loop loop(call);
  const Types types = infer(call);
  const Replay body(*call.graph("body"));
  Vars arguments = call.from(0);
  for (Dim step = 0; step < loop.length; ++step) {
    const Dim position = loop.options.reverse ? loop.length - 1 - step : step;
    const auto row = [&](const Var& whole) { return row_view(tensor_of(whole), position); };
    std::transform(loop.elements.begin(), loop.elements.end(), arguments.begin() + std::ssize(loop.state), row);
    Vars results = body(arguments);
    for (std::size_t j = 0; j < results.size(); ++j) {
      const Tensor& result = tensor_of(results[j]);
      if (j >= loop.states && step == 0)
        outputs[j] = allocate(result.dtype(), concatenated({loop.length}, result.shape()), context.device);
      Tensor target = j < loop.states ? tensor_of(call[j]) : row(outputs[j]);
      call.require(result.shape() == target.shape(), "result {} changes shape from {} to {}", j, target.shape(),
                   result.shape());
      if (j < loop.states) {
        arguments[j] = std::move(results[j]);
      } else {
        target.copy_from(result);
      }
    }
  }
  for (std::size_t j = 0; j < call.outputs; ++j) {
    if (j < loop.states) outputs[j] = tensor_of(arguments[j]).clone();
    if (outputs[j].defined()) continue;
    call.require(is_known(types[j].shape), "the shape of result {} is unknown, because there are no steps", j);
    outputs[j] = allocate(types[j].dtype, types[j].shape, context.device);
  }
  return true;
}

void emit_scan(const Emission& call) {
  const Loop loop(call);
  std::vector<Tensor> types = step_types(loop.state, loop.elements);
  for (const Var& capture : loop.captures) types.push_back(tensor_of(capture));
  const EmittedLoop emitted(call, loop, std::move(types));
  call.code.rolled_loop("t", loop.length,
                        [&](const ir::Value& t) { emitted.step(loop.options.reverse ? loop.length - 1 - t : t); });
}

// The node keeps only its inputs. The rule first runs the loop again to stack each step's state, and then scans
// the other way, differentiating one step at a time.
void scan_vjp(const Backward& call, std::span<Var> gradients) {
  if (has_effects(call.op, call.attrs)) refuse_to_repeat_effects(call);
  const Loop loop(call);
  const Lookups lookups(call, loop);
  const std::size_t own = loop.states + loop.sequences;
  const auto remember = [&](const Vars& arguments) {
    return joined(sublist(loop.body(joined(arguments, loop.captures)), 0, loop.states),
                  sublist(arguments, 0, loop.states));
  };
  Vars sequences =
      joined(loop.states > 0 ? scan(remember, loop.state, loop.elements, loop.options).stacked : Vars(), loop.elements);

  // The backward state is the cotangent of each float state, and then a running total for each wanted capture.
  const bool is_long = !is_known(loop.length) || loop.length > kMaxNarrowSteps;
  SmallVector<bool, 8> wanted(call.wanted.begin(), call.wanted.end());
  std::vector<std::size_t> carried, stacked;
  Vars state;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (i < loop.states) wanted[i] = is_float(call.dtype(i));
    if (lookups.covers(i)) wanted[i] = false;
    if (!wanted[i]) continue;
    (i < loop.states || i >= own ? carried : stacked).push_back(i);
    if (i < loop.states) state.push_back(call.cotangents[i].defined() ? call.cotangents[i] : zeros_like(call[i]));
    if (i >= own) state.push_back(is_long ? filled(0, float64, shape_of(call[i])) : zeros_like(call[i]));
  }
  for (const Var& cotangent : call.cotangents.subspan(loop.states)) {
    if (cotangent.defined()) sequences.push_back(cotangent);
  }

  const auto step = [&](const Vars& arguments) {
    Vars cotangents(call.outputs);
    for (std::size_t k = 0; k < carried.size() && carried[k] < own; ++k) cotangents[carried[k]] = arguments[k];
    for (std::size_t j = loop.states, next = carried.size() + own; j < call.outputs; ++j) {
      if (call.cotangents[j].defined()) cotangents[j] = arguments[next++];
    }
    Vars vjps(call.size());
    const Vars all =
        lookups.step_vjp(joined(sublist(arguments, carried.size(), own), loop.captures), wanted, cotangents);
    distribute(all, wanted, vjps);
    Vars results;
    for (const std::size_t i : carried) {
      const Var& before = arguments[results.size()];
      results.push_back(i < own ? vjps[i] : before + cast(vjps[i], before.dtype()));
    }
    for (const std::size_t i : stacked) results.push_back(vjps[i]);
    return joined(results, sublist(all, results.size()));
  };
  const Scanned backward = scan(step, state, sequences, {loop.options.length, !loop.options.reverse});
  for (std::size_t k = 0; k < carried.size(); ++k)
    gradients[carried[k]] = cast(backward.state[k], call.dtype(carried[k]));
  for (std::size_t k = 0; k < stacked.size(); ++k) gradients[stacked[k]] = backward.stacked[k];
  lookups.add_gradients(sublist(backward.stacked, stacked.size()), gradients);
}

// The rule runs the steps again, which a kernel with effects does not allow. A tape then records each step.
std::optional<Vars> unroll_effects(const Call& call) {
  const Loop loop(call);
  if (!has_effects(call.op, call.attrs) || !is_known(loop.length)) return {};
  const Types types = infer(call);
  Vars state = loop.state;
  std::vector<Vars> rows(call.outputs - loop.states, Vars(loop.length));
  for (Dim step = 0; step < loop.length; ++step) {
    const Dim position = loop.options.reverse ? loop.length - 1 - step : step;
    for (const Var& sequence : loop.elements) state.push_back(squeeze(slice(sequence, 0, position, position + 1), {0}));
    const Vars results = loop.body(joined(state, loop.captures));
    state = sublist(results, 0, loop.states);
    for (std::size_t j = 0; j < rows.size(); ++j) rows[j][position] = results[loop.states + j];
  }
  for (const Vars& column : rows) {
    const Type& type = types[state.size()];
    state.push_back(column.empty() ? filled(0, type.dtype, type.shape) : stack(column));
  }
  return state;
}

// The tangents are computed in the same loop as the values, so forward mode stores no history.
void scan_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  const Loop loop(call);
  const std::size_t own = loop.states + loop.sequences;
  std::vector<std::size_t> moving_states, moving_sequences, moving_results;
  Vars state = loop.state, sequences = loop.elements;
  for (std::size_t i = 0; i < own; ++i) {
    if (i < loop.states ? !is_float(call.dtype(i)) : !tangents[i].defined()) continue;
    (i < loop.states ? moving_states : moving_sequences).push_back(i);
    (i < loop.states ? state : sequences).push_back(tangents[i].defined() ? tangents[i] : zeros_like(call[i]));
  }
  const auto step = [&](const Vars& arguments) {
    Vars directions = sublist(tangents, 0);
    for (std::size_t k = 0; k < moving_states.size(); ++k) directions[moving_states[k]] = arguments[loop.states + k];
    for (std::size_t k = 0; k < moving_sequences.size(); ++k)
      directions[moving_sequences[k]] = arguments[state.size() + loop.sequences + k];
    const Vars primals = joined(
        joined(sublist(arguments, 0, loop.states), sublist(arguments, state.size(), loop.sequences)), loop.captures);
    const Pushforward pushforward = jvp(loop.body, primals, directions);
    Vars results = sublist(pushforward.values, 0, loop.states);
    for (const std::size_t i : moving_states) results.push_back(pushforward.tangents[i]);
    results = joined(results, sublist(pushforward.values, loop.states));
    for (std::size_t j = loop.states; j < call.outputs; ++j) {
      if (!is_float(pushforward.values[j].dtype())) continue;
      moving_results.push_back(j);
      results.push_back(pushforward.tangents[j]);
    }
    return results;
  };
  const Scanned scanned = scan(step, state, sequences, loop.options);
  for (std::size_t j = 0; j < call.outputs; ++j)
    outputs[j] = j < loop.states ? scanned.state[j] : scanned.stacked[j - loop.states];
  for (std::size_t k = 0; k < moving_states.size(); ++k)
    output_tangents[moving_states[k]] = scanned.state[loop.states + k];
  for (std::size_t k = 0; k < moving_results.size(); ++k)
    output_tangents[moving_results[k]] = scanned.stacked[call.outputs - loop.states + k];
}

Vars batch(const Batched& call) {
  Vars inputs;
  for (std::size_t i = 0; i < call.size(); ++i) inputs.push_back(example(call, i));
  Loop loop({call.op, inputs, call.attrs, call.outputs});
  SmallVector<bool, 8> mapped(call.mapped.begin(), call.mapped.end());
  for (std::size_t i = 0; i < loop.states; ++i) {
    loop.state[i] = with_batch(call, i);
    mapped[i] = true;
  }
  for (std::size_t i = loop.states; i < loop.states + loop.sequences; ++i) {
    if (mapped[i]) loop.elements[i - loop.states] = move_axis(call[i], 0, 1);
  }
  const auto step = [&](const Vars& arguments) {
    return map_over(loop.body, joined(arguments, call.from(arguments.size())), mapped);
  };
  Scanned scanned = scan(step, loop.state, loop.elements, loop.options);
  for (const Var& stacked : scanned.stacked) scanned.state.push_back(move_axis(stacked, 1, 0));
  return scanned.state;
}

Dim common_length(std::span<const Var> sequences, std::int64_t given) {
  if (sequences.empty() && given < 0) fail("Scan: needs a sequence, or a length");
  Dim length = given;
  for (const Var& sequence : sequences) {
    if (sequence.rank() == 0) fail("Scan: a sequence is a scalar, with no axis to run along");
    const Dim own = dims(sequence)[0];
    if (length != -1 && !may_equal(length, own)) fail("Scan: the lengths {} and {} differ", length, own);
    length = length == -1 ? own : better_known(length, own);
  }
  return length;
}

// A scan over chunks of √length steps, each of which is a scan, and one more scan for the remainder. A Scan's gradient
// stores only the states of its own steps, so this nesting is all that checkpointing needs.
Scanned scan_in_chunks(const Function& step, const Vars& state, const Vars& sequences, Dim length, bool reverse) {
  const auto chunk = static_cast<Dim>(std::ceil(std::sqrt(static_cast<double>(length))));
  const Dim chunks = length / chunk, rest = length - chunks * chunk;
  Vars folded, remainder;
  for (const Var& sequence : sequences) {
    folded.push_back(reshape(slice(sequence, 0, reverse ? rest : 0, reverse ? length : length - rest),
                             {chunks, chunk, shape_of(sequence, 1)}));
    remainder.push_back(slice(sequence, 0, reverse ? 0 : length - rest, reverse ? rest : length));
  }
  const auto run_chunk = [&](const Vars& arguments) {
    const Scanned inner =
        scan(step, sublist(arguments, 0, state.size()), sublist(arguments, state.size()), {chunk, reverse});
    return joined(inner.state, inner.stacked);
  };
  const Scanned main = scan(run_chunk, state, folded, {chunks, reverse});
  Scanned last = scan(step, main.state, remainder, {rest, reverse});
  for (std::size_t j = 0; j < last.stacked.size(); ++j) {
    const Var earlier = merge_front(main.stacked[j]);
    last.stacked[j] = reverse ? concat({last.stacked[j], earlier}) : concat({earlier, last.stacked[j]});
  }
  return last;
}

}  // namespace

ScanParts::ScanParts(const Call& call) {
  const bool is_scan = call.op.control_flow == ControlFlow::loop;
  const std::int64_t scanned = is_scan ? call.integer("num_scan_inputs") : 0, captured = call.integer("num_captures");
  const auto total = static_cast<std::int64_t>(call.size());
  call.require(scanned >= 0 && captured >= 0 && scanned <= total && captured <= total - scanned,
               "num_scan_inputs {} and num_captures {} do not fit its {} inputs", scanned, captured, total);
  sequences = scanned;
  states = total - scanned - captured;
  call.require(states <= call.outputs, "has {} states, but only {} results", states, call.outputs);
  const char* limit = is_scan ? "length" : "max_steps";
  call.require(!call.has(limit) || call.integer(limit) >= 0, "{} is negative", is_scan ? "the length" : limit);
  length = common_length(call.inputs.subspan(states, sequences), call.has(limit) ? call.integer(limit) : -1);
}

OpDef scan_operator() {
  return {.name = "Scan",
          .doc =
              "Runs `body` on the state, one element of each sequence and the captures, once for each position along "
              "the sequences' first axis. The outputs are the last state, then the body's further outputs, stacked.",
          .signature = "state…, sequences…, captures…",
          .inputs = {0, Arity::kAny},
          .outputs = {1, Arity::kAny},
          .typed = {},
          .attrs = {required_attr("body", AttrKind::graph), integer_attr("num_scan_inputs", 0),
                    integer_attr("num_captures", 0), optional_attr("length", AttrKind::integer),
                    flag_attr("reverse", false)},
          .control_flow = ControlFlow::loop,
          .infer = infer,
          .execution = {.evaluate = evaluate, .emit = emit_scan},
          .derivative = {.saves_inputs = InputSet::all(), .vjp = scan_vjp, .jvp = scan_jvp, .unfold = unroll_effects},
          .batch = batch};
}

}  // namespace detail

using namespace detail;

Scanned scan(const Function& step, const Vars& state, const Vars& sequences, const ScanOptions& options) {
  const OpDef& definition = defined_once<scan_operator>();
  const Dim length = common_length(sequences, std::max<std::int64_t>(options.length, -1));
  if (options.checkpoint && !is_known(length)) fail("Scan: checkpointing needs a fixed length");
  if (options.checkpoint && length > 0) return scan_in_chunks(step, state, sequences, length, options.reverse);

  const AssigningClosure traced = trace_assigning(step, step_types(state, sequences));
  if (!traced.assigned.empty()) {
    const Vars results = with_assigned_as_state(traced, state, [&](const Function& wider_step, const Vars& wider) {
      const Scanned scanned = scan(wider_step, wider, sequences, options);
      return joined(scanned.state, scanned.stacked);
    });
    return {sublist(results, 0, state.size()), sublist(results, state.size())};
  }
  const Closure& body = traced.closure;
  if (body.graph->outputs.empty()) fail("Scan: the step has no results");
  Attrs attrs{
      {"body", body.graph}, {"num_scan_inputs", std::ssize(sequences)}, {"num_captures", std::ssize(body.captures)}};
  if (options.length >= 0) attrs = attrs.with("length", options.length);
  if (options.reverse) attrs = attrs.with("reverse", true);
  const Vars results =
      definition.apply_all(joined(joined(state, sequences), body.captures), attrs, body.graph->outputs.size());
  return {sublist(results, 0, state.size()), sublist(results, state.size())};
}

}  // namespace spool
