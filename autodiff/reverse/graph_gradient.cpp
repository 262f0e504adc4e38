// Differentiating a graph: its nodes are applied again under a tape, and for a new graph under a tracer too.
#include <set>
#include <spool/graph_gradients.hpp>

#include "core/builtins.hpp"
#include "core/shapes.hpp"
#include "graph/replay.hpp"
#include "graph/trace.hpp"
#include "reverse/recorder.hpp"

namespace spool {

using namespace detail;

namespace {

ValueId find_float(const GraphData& graph, const std::string& name, const std::vector<ValueId>& among,
                   std::string_view kind) {
  std::vector<std::string> names;
  for (const ValueId id : among) {
    if (graph.values[id].name != name) continue;
    if (!is_float(graph.type(id).dtype()))
      fail("\"{}\" is {}, which is not differentiable", name, graph.type(id).dtype());
    return id;
  }
  for (const ValueId id : among) names.push_back(graph.values[id].name);
  fail("the graph has no {} \"{}\"{}", kind, name, suggestion(name, names));
}

std::set<ValueId> running_statistics(const GraphData& graph) {
  std::set<ValueId> statistics;
  for (const Node& node : graph.nodes) {
    if (is_builtin<"BatchNormalization">(*node.op) && Call{*node.op, {}, node.attrs}.flag("track_running_stats"))
      statistics.insert({node.inputs[3], node.inputs[4]});
  }
  return statistics;
}

class Request {
 public:
  Request(const Graph& graph, const std::string& of, const std::vector<std::string>& wrt) : graph_(data_of(graph)) {
    std::vector<ValueId> leaves = graph_.inputs;
    const std::set<ValueId> statistics = running_statistics(graph_);
    for (Parameter& parameter : graph_.parameters) {
      parameter.update = parameter.value;
      leaves.push_back(parameter.value);
      if (wrt.empty() && is_float(parameter.var.dtype()) && !statistics.contains(parameter.value))
        targets_.push_back(parameter.value);
    }
    for (const std::string& name : wrt) targets_.push_back(find_float(graph_, name, leaves, "input or parameter"));
    if (targets_.empty())
      fail("the graph has no float parameters, so name the inputs to differentiate with respect to");
    if (of.empty() && graph_.outputs.size() != 1)
      fail("the graph has {} outputs, so name the value to differentiate", graph_.outputs.size());

    std::vector<ValueId> all(graph_.values.size());
    for (ValueId id = 0; id < all.size(); ++id) all[id] = id;
    names_ = {of.empty() ? graph_.values[graph_.outputs[0]].name : of};
    graph_.outputs = {find_float(graph_, names_[0], all, "value")};
    name_gradients();
  }

  const GraphData& graph() const { return graph_; }
  const std::vector<std::string>& names() const { return names_; }

  /// `observe` sees each value before it is tracked.
  Vars differentiate(const Vars& arguments, const Replay::Observer& observe = {}) const {
    Recorder recorder;
    std::map<ValueId, Var> watched;
    for (const ValueId id : targets_) watched[id] = {};
    Vars results = Replay(graph_)(arguments, [&](ValueId id, Var& var) {
      if (observe) observe(id, var);
      if (const auto target = watched.find(id); target != watched.end()) target->second = var = recorder.watch(var);
    });
    recorder.finish();
    Vars xs;
    for (const ValueId id : targets_) xs.push_back(watched[id]);
    const Vars gradients = recorder.backward(results, Vars{ones_like(results[0])}, xs);
    results.insert(results.end(), gradients.begin(), gradients.end());
    return results;
  }

 private:
  void name_gradients() {
    std::set<std::string> taken;
    for (const Value& value : graph_.values) {
      if (value.name.find("_grad") != std::string::npos) taken.insert(value.name);
    }
    for (const ValueId id : targets_) {
      const std::string stem = graph_.values[id].name + "_grad";
      names_.push_back(stem);
      for (int copy = 2; !taken.insert(names_.back()).second; ++copy) names_.back() = text("{}_{}", stem, copy);
    }
  }

  GraphData graph_;
  std::vector<ValueId> targets_;
  std::vector<std::string> names_;
};

}  // namespace

Graph with_gradients(const Graph& graph, const std::string& of, const std::vector<std::string>& wrt) {
  const Request request(graph, of, wrt);
  const GraphData& source = request.graph();
  Tracer tracer(Tracer::Scope::top_level);
  tracer.graph().metadata = source.metadata;
  Vars arguments;
  for (const Port& input : graph.inputs()) arguments.push_back(tracer.add_input(input));
  const Vars results = request.differentiate(arguments, [&](ValueId id, Var& var) {
    if (source.is_constant(id)) var = tracer.add_constant({}, source.type(id));
    std::string& name = tracer.name(var);
    if (name.empty() || var.is_parameter()) name = source.values[id].name;
  });
  return finish_graph(tracer, results, request.names());
}

std::vector<std::pair<std::string, Var>> eager_gradients(const Graph& graph, const Vars& arguments,
                                                         const std::string& of, const std::vector<std::string>& wrt) {
  const Request request(graph, of, wrt);
  check_arguments(request.graph(), arguments);
  device_for(request.graph(), arguments);
  std::vector<std::pair<std::string, Var>> named;
  for (const Var& result : request.differentiate(arguments)) named.emplace_back(request.names()[named.size()], result);
  return named;
}

}  // namespace spool
