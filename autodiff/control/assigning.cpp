#include "control/assigning.hpp"

#include "core/builtins.hpp"
#include "graph/marks.hpp"

namespace spool::detail {
namespace {

std::size_t position_of(const Var& parameter, const Vars& among) {
  const auto is_it = [&](const Var& other) { return cell_of(other) == cell_of(parameter); };
  return std::find_if(among.begin(), among.end(), is_it) - among.begin();
}

// An assignment passes no gradient on, whereas a loop's state would.
void refuse_gradients(const GraphData& graph, std::size_t results, const std::vector<Parameter>& writes) {
  std::vector<bool> reached(graph.values.size());
  for (std::size_t j = 0; j < results; ++j) reached[graph.outputs[j]] = true;
  mark_sources(graph, reached, &builtin<"StopGradient">());
  for (const Parameter& write : writes) {
    if (!is_float(write.var.dtype()) || (!reached[write.value] && !reached[write.update])) continue;
    fail(
        "cannot assign to parameter \"{}\" inside scan, while_loop, cond or checkpoint, because a gradient could reach "
        "it there: read it through stop_gradient",
        write.var.name());
  }
}

// The same for a branch that reads what the other one assigns.
void refuse_gradients(const AssigningClosure& branch, const Vars& assigned) {
  const GraphData& graph = *branch.closure.graph;
  const Vars& captures = branch.closure.captures;
  std::vector<Parameter> reads;
  for (const Var& parameter : assigned) {
    const std::size_t position = position_of(parameter, captures);
    if (position == captures.size()) continue;
    const ValueId input = graph.inputs[graph.inputs.size() - captures.size() + position];
    reads.push_back({input, parameter, input});
  }
  if (!reads.empty()) refuse_gradients(graph, branch.results(), reads);
}

}  // namespace

AssigningClosure trace_assigning(const Function& f, const std::vector<Tensor>& types) {
  Tracer tracer(Tracer::Scope::subgraph);
  Vars values;
  for (const Tensor& type : types) values.push_back(tracer.add_input({}, type));
  values = f(values);
  for (Var& result : values) result = tracer.lift(result);
  Vars assigned;
  for (const Parameter& write : tracer.graph().parameters) {
    if (position_of(write.var, assigned) == assigned.size()) assigned.push_back(write.var);
  }
  for (const Var& parameter : assigned) values.push_back(tracer.lift(parameter));
  const std::vector<Parameter> writes = std::exchange(tracer.graph().parameters, {});
  GraphData graph = tracer.finish(values);
  if (!writes.empty()) refuse_gradients(graph, values.size() - assigned.size(), writes);
  sort_expressions(graph, tracer.expression_starts());
  Vars captures = tracer.captures();
  sort_captures(graph, captures);
  return {{std::make_shared<const GraphData>(std::move(graph)), std::move(captures)}, assigned};
}

Vars AssigningClosure::call_with(const Vars& arguments, const Vars& parameters, const Vars& values) const {
  Vars inputs = arguments;
  for (const Var& capture : closure.captures) {
    const std::size_t position = position_of(capture, parameters);
    inputs.push_back(position < parameters.size() ? values[position] : capture);
  }
  const Vars outputs = Replay(*closure.graph)(inputs);
  Vars next = values;
  for (std::size_t k = 0; k < assigned.size(); ++k) next[position_of(assigned[k], parameters)] = outputs[results() + k];
  return joined(sublist(outputs, 0, results()), next);
}

Vars AssigningClosure::operator()(const Vars& arguments) const {
  return assign_results(call_with(arguments, assigned, snapshots_of(assigned)), results(), assigned);
}

Vars assigned_by_either(const AssigningClosure& one, const AssigningClosure& other) {
  refuse_gradients(one, other.assigned);
  refuse_gradients(other, one.assigned);
  Vars all = one.assigned;
  for (const Var& parameter : other.assigned) {
    if (position_of(parameter, all) == all.size()) all.push_back(parameter);
  }
  return all;
}

Vars snapshots_of(const Vars& parameters) {
  Vars values;
  for (const Var& parameter : parameters)
    values.push_back(is_float(parameter.dtype()) ? stop_gradient(parameter) : current_value(parameter));
  return values;
}

Vars assign_results(Vars results, std::size_t first, const Vars& parameters) {
  if (parameters.empty()) return results;
  std::vector<Assignment> assignments;
  for (const Var& parameter : parameters) assignments.emplace_back(parameter, results[first + assignments.size()]);
  assign_all(assignments);
  return joined(sublist(results, 0, first), sublist(results, first + parameters.size()));
}

Vars with_assigned_as_state(const AssigningClosure& step, const Vars& state,
                            FunctionRef<Vars(const Function&, const Vars&)> loop) {
  const std::size_t own = state.size(), added = step.assigned.size();
  if (step.results() < own) fail("the step has {} results, but the loop has {} states", step.results(), own);
  const auto wider_step = [&](const Vars& arguments) {
    const Vars outputs = step.call_with(joined(sublist(arguments, 0, own), sublist(arguments, own + added)),
                                        step.assigned, sublist(arguments, own, added));
    return joined(joined(sublist(outputs, 0, own), sublist(outputs, step.results())),
                  sublist(outputs, own, step.results() - own));
  };
  return assign_results(loop(wider_step, joined(state, snapshots_of(step.assigned))), own, step.assigned);
}

}  // namespace spool::detail
