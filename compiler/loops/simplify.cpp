#include "loops/simplify.hpp"

#include <numeric>

#include "control/subgraphs.hpp"
#include "graph/marks.hpp"
#include "loops/bodies.hpp"
#include "passes/specialize.hpp"

namespace spool::detail {
namespace {

// A Scan node, open for editing.
struct OpenScan {
  /// Specialised. Its inputs stand for `inputs`, and its outputs for `results`.
  GraphData body;
  ValueIds inputs;
  /// For each output of the body, the values of the outer graph that it gives.
  std::vector<ValueIds> results;
  std::size_t states, sequences;
  Dim length;
  bool reverse;

  std::size_t own() const { return states + sequences; }
};

OpenScan open_scan(const GraphData& graph, const Node& node) {
  const Scoped origin(context.origin, &node.origin);
  Vars inputs;
  for (const ValueId input : node.inputs) inputs.emplace_back(graph.type(input));
  Types types;
  std::vector<ValueIds> results;
  for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
    types.push_back({graph.type(id).dtype(), graph.type(id).shape()});
    results.push_back({id});
  }
  const Call call{*node.op, inputs, node.attrs, node.outputs};
  const ScanParts parts(call);
  return {specialize_body(call, types),
          {node.inputs.begin(), node.inputs.end()},
          std::move(results),
          parts.states,
          parts.sequences,
          parts.length,
          call.flag("reverse")};
}

// A gradient runs its scan again to stack the states. This gives that work to the first run.
bool absorb(const GraphData& graph, OpenScan& first, const OpenScan& second) {
  const auto own = static_cast<std::ptrdiff_t>(first.own());
  if (first.states == 0 || first.states != second.states || first.sequences != second.sequences ||
      first.length != second.length || first.reverse != second.reverse ||
      !std::equal(first.inputs.begin(), first.inputs.begin() + own, second.inputs.begin())) {
    return false;
  }
  // Where each capture of the second is among the inputs of the first. Constants are already part of the body.
  std::vector<std::size_t> positions;
  for (const ValueId capture : std::span(second.inputs).subspan(own)) {
    positions.push_back(std::find(first.inputs.begin() + own, first.inputs.end(), capture) - first.inputs.begin());
    if (positions.back() == first.inputs.size() && !graph.is_constant(capture)) return false;
  }
  const auto both = [&](const Vars& arguments) {
    Vars others = sublist(arguments, 0, first.own());
    for (const std::size_t position : positions)
      others.push_back(position < arguments.size() ? arguments[position] : graph.type(second.inputs[others.size()]));
    return joined(Replay(first.body)(arguments), Replay(second.body)(others));
  };
  const std::vector<Tensor> types = input_types(first.body);
  GraphData body = specialize(trace_apart(both, types), types);
  const auto theirs = body.outputs.begin() + std::ssize(first.results);
  const auto states = static_cast<std::ptrdiff_t>(first.states);
  if (!std::equal(theirs, theirs + states, body.outputs.begin())) return false;
  body.outputs.erase(theirs, theirs + states);
  first.body = std::move(body);
  for (std::size_t j = 0; j < first.states; ++j) first.results[j] = chained(first.results[j], second.results[j]);
  first.results.insert(first.results.end(), second.results.begin() + states, second.results.end());
  return true;
}

// Keeps only what leads to the `live` values of the outer graph.
void trim(OpenScan& scan, const std::vector<bool>& live) {
  const GraphData& body = scan.body;
  std::vector<bool> kept(body.outputs.size()), read(body.values.size());
  for (bool grew = true; std::exchange(grew, false); mark_sources(body, read)) {
    for (std::size_t j = 0; j < kept.size(); ++j) {
      const bool wanted =
          std::any_of(scan.results[j].begin(), scan.results[j].end(), [&](ValueId id) { return live[id]; });
      if (kept[j] || !(wanted || (j < scan.states && read[body.inputs[j]]))) continue;
      kept[j] = read[body.outputs[j]] = grew = true;
    }
  }
  OpenScan trimmed{.length = scan.length, .reverse = scan.reverse};
  ValueIds inputs, outputs;
  for (std::size_t i = 0; i < body.inputs.size(); ++i) {
    if (i < scan.states ? !kept[i] : !read[body.inputs[i]]) continue;
    inputs.push_back(body.inputs[i]);
    trimmed.inputs.push_back(scan.inputs[i]);
    if (i < scan.own()) ++(i < scan.states ? trimmed.states : trimmed.sequences);
  }
  for (std::size_t j = 0; j < kept.size(); ++j) {
    if (!kept[j]) continue;
    outputs.push_back(body.outputs[j]);
    trimmed.results.push_back(scan.results[j]);
  }
  trimmed.body = extract(std::move(scan.body), inputs, outputs);
  scan = std::move(trimmed);
}

ValueId append_value(GraphData& graph, Value value) {
  graph.values.push_back(std::move(value));
  const auto id = static_cast<ValueId>(graph.values.size() - 1);
  if (graph.is_constant(id)) graph.constants.push_back(id);
  return id;
}

// Appends the nodes that read no state and no sequence to the outer graph, and captures their results. A view costs
// nothing where it is, and as a capture it would be copied, so the body keeps its own.
void hoist(OpenScan& scan, GraphData& graph) {
  const GraphData& body = scan.body;
  std::unordered_map<ValueId, ValueId> outside;
  for (std::size_t i = scan.own(); i < body.inputs.size(); ++i) outside[body.inputs[i]] = scan.inputs[i];
  for (const ValueId constant : body.constants) outside[constant] = append_value(graph, body.values[constant]);
  ValueIds inputs = body.inputs;
  for (const Node& node : body.nodes) {
    if (!std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return outside.contains(id); }))
      continue;
    Node& moved = graph.nodes.emplace_back(node);
    for (ValueId& input : moved.inputs) input = outside[input];
    moved.first_output = static_cast<ValueId>(graph.values.size());
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
      outside[id] = append_value(graph, body.values[id]);
      if (node.op->execution.view) continue;
      inputs.push_back(id);
      scan.inputs.push_back(outside[id]);
    }
  }
  scan.body = extract(body, inputs, body.outputs);
}

// Appends the node. Its outputs are new values, so that they are consecutive.
void close_scan(OpenScan scan, Node node, GraphData& graph, ValueIds& renamed) {
  node.inputs = {scan.inputs.begin(), scan.inputs.end()};
  node.attrs = {{"body", std::make_shared<const GraphData>(std::move(scan.body))},
                {"num_scan_inputs", static_cast<std::int64_t>(scan.sequences)},
                {"num_captures", static_cast<std::int64_t>(scan.inputs.size() - scan.own())},
                {"length", scan.length},
                {"reverse", scan.reverse}};
  node.first_output = static_cast<ValueId>(graph.values.size());
  node.outputs = static_cast<std::uint32_t>(scan.results.size());
  for (const ValueIds& same : scan.results) {
    const ValueId made = append_value(graph, graph.values[same[0]]);
    for (const ValueId id : same) renamed[id] = made;
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace

void simplify_loops(GraphData& graph) {
  // By node. A Scan that another has absorbed has no entry.
  std::map<std::size_t, OpenScan> scans;
  std::vector<bool> is_open(graph.nodes.size());
  // Only scans with the same state and sequences can merge.
  std::map<std::vector<ValueId>, std::vector<OpenScan*>> by_own_inputs;
  for (std::size_t n = 0; n < graph.nodes.size(); ++n) {
    if (graph.nodes[n].op->control_flow != ControlFlow::loop) continue;
    OpenScan scan = open_scan(graph, graph.nodes[n]);
    // Every step of a body with effects has to run as it is written.
    is_open[n] = !scan.body.has_effects;
    if (!is_open[n]) continue;
    auto& alike = by_own_inputs[{scan.inputs.begin(), scan.inputs.begin() + static_cast<std::ptrdiff_t>(scan.own())}];
    if (std::none_of(alike.begin(), alike.end(), [&](OpenScan* earlier) { return absorb(graph, *earlier, scan); }))
      alike.push_back(&scans.emplace(n, std::move(scan)).first->second);
  }
  if (scans.empty()) return;

  std::vector<bool> live(graph.values.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (std::size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    if (const auto scan = scans.find(n); scan != scans.end()) {
      trim(scan->second, live);
      for (const ValueId input : scan->second.inputs) live[input] = true;
    } else if (!is_open[n] && (has_marked_output(node, live) || has_effects(*node.op, node.attrs))) {
      for (const ValueId input : node.inputs) live[input] = true;
    }
  }

  ValueIds renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (std::size_t n = 0; n < nodes.size(); ++n) {
    if (!is_open[n]) {
      for (ValueId& input : nodes[n].inputs) input = renamed[input];
      graph.nodes.push_back(std::move(nodes[n]));
    } else if (scans.contains(n) && !scans.at(n).results.empty()) {
      OpenScan& scan = scans.at(n);
      for (ValueId& input : scan.inputs) input = renamed[input];
      // With no steps nothing may run, because it might fail.
      if (scan.length > 0) hoist(scan, graph);
      trim(scan, live);
      close_scan(std::move(scan), std::move(nodes[n]), graph, renamed);
    }
  }
  for (ValueId& output : graph.outputs) output = renamed[output];
  prune(graph);
}

}  // namespace spool::detail
