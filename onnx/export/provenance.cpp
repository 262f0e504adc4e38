#include "export/provenance.hpp"

#include "dispatch/inference.hpp"
#include "export/rule.hpp"
#include "format/format.hpp"
#include "graph/replay.hpp"
#include "graph/trace.hpp"
#include "json/writing.hpp"
#include "modes/retrace.hpp"
#include "proto/fingerprint.hpp"

namespace spool::detail::exporting {
namespace {

// Whether an operator is defined only by its lowering, as a user's composite is.
bool is_user_composite(const OpDef& op) {
  return op.lower && !op.execution.bind && !op.derivative.vjp && !rules().contains(op.name);
}

// Whether the user chose a derivative that the node's values do not imply.
bool overrides_gradient(const Node& node) {
  const std::string& name = node.op->name;
  if (name == "StopGradient" || name == "CustomGradient" || name == "LinearSolve") return true;
  return has_ties(*node.op) && Call{*node.op, {}, node.attrs}.text("ties") != "split";
}

// A parameter that an operator's body captured is no input of its node, so the model holds it as a constant.
GraphData without_parameters(GraphData graph) {
  for (const Parameter& parameter : std::exchange(graph.parameters, {})) {
    graph.values[parameter.value].type = tensor_of(parameter.var).to(Device());
    graph.constants.push_back(parameter.value);
  }
  return graph;
}

// Inlines users' composites, since the program that imports the model may not define them.
class Inliner final : public Interpreter {
 public:
  Inliner() { activate(); }

  void process(const Call& call, Var* outputs) override {
    if (is_user_composite(call.op)) return apply_lowered(call, outputs);
    Attrs attrs = call.attrs;
    for (const Attr& attr : call.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      if (subgraph && any_node(**subgraph, [](const Node& node) { return is_user_composite(*node.op); }))
        attrs = attrs.with(attr.name, inlined(**subgraph));
    }
    const auto outside = suspend();
    apply({call.op, call.inputs, attrs, call.outputs}, outputs);
  }

  static Vars run(const Function& f, const Vars& arguments) {
    const Inliner inliner;
    return f(arguments);
  }

 private:
  static Subgraph inlined(const GraphData& graph) {
    const EagerScope eager;
    Tracer tracer(Tracer::Scope::top_level);
    Vars arguments;
    for (const ValueId input : graph.inputs) arguments.push_back(tracer.add_input({}, graph.type(input)));
    const Vars results = run([&](const Vars& given) { return Replay(graph)(given); }, arguments);
    return std::make_shared<const GraphData>(without_parameters(tracer.finish(results)));
  }
};

void add_reads(const OnnxNode& node, std::set<ValueId>& reads) {
  reads.insert(node.inputs.begin(), node.inputs.end());
  for (const OnnxGraph& body : node.subgraphs) {
    for (const OnnxNode& nested : body.nodes) add_reads(nested, reads);
  }
}

class ProvenanceWriter {
 public:
  ProvenanceWriter(const Translation& translation, const onnx::GraphProto& encoded) : values_(translation.values) {
    for (const onnx::NodeProto& node : encoded.nodes) protos_[node.name] = &node;
  }

  /// `nodes` are the source's ONNX nodes that survived dead-code elimination.
  void add(const SourceNode& source, const std::vector<const OnnxNode*>& nodes) {
    std::set<ValueId> reads;
    for (const OnnxNode* node : nodes) add_reads(*node, reads);
    std::vector<ValueId> inputs;
    const GraphData graph = graph_of(source, reads, inputs);

    std::vector<const onnx::NodeProto*> protos;
    for (const ValueId id : inputs) reads.erase(id);
    for (const ValueId id : reads) {
      const auto constant = is_abstract(values_[id].type) ? protos_.end() : protos_.find(values_[id].name);
      if (constant != protos_.end()) protos.push_back(constant->second);
    }
    for (const OnnxNode* node : nodes) protos.push_back(protos_.at(values_[node->outputs[0]].name));
    const onnx::Fingerprint fingerprint(protos);
    std::map<std::string_view, std::size_t> numbers;
    for (const std::string_view name : fingerprint.values) numbers.emplace(name, numbers.size());

    std::vector<std::string> names, read, made;
    for (const onnx::NodeProto* proto : protos) names.push_back(json_of(proto->name));
    for (const ValueId id : inputs) {
      const std::string& name = values_[id].name;
      read.push_back(numbers.contains(name) ? to_text(numbers.at(name)) : json_of(name));
    }
    for (const std::optional<ValueId> id : source.outputs)
      made.push_back(id && numbers.contains(values_[*id].name) ? to_text(numbers.at(values_[*id].name)) : "null");
    const auto [entry, added] = graph_numbers_.try_emplace(write_graph(graph), graphs_.size());
    if (added) graphs_.push_back(json_of(entry->first));
    nodes_.push_back(
        text(R"({{"onnx": [{}], "digest": "{}", "graph": {}, "inputs": [{}], "outputs": [{}], "essential": {}}})",
             join(names), fingerprint.digest, entry->second, join(read), join(made),
             json_of(any_node(graph, overrides_gradient))));
  }

  std::string members() const { return text(R"("graphs": [{}], "nodes": [{}])", join(graphs_), join(nodes_)); }

 private:
  // The node as a graph of its own. `inputs` gets the model's values that this graph takes.
  static GraphData graph_of(const SourceNode& source, const std::set<ValueId>& reads, std::vector<ValueId>& inputs) {
    const EagerScope eager;
    Tracer tracer(Tracer::Scope::top_level);
    Vars arguments;
    for (std::size_t i = 0; i < source.inputs.size(); ++i) {
      const Tensor& type = source.types[i];
      // Inference needs the elements of a short list of integers.
      const bool shared = reads.contains(source.inputs[i]) &&
                          (is_float(type.dtype()) || (!is_abstract(type) && type.size() > kMaxKnownElements));
      if (source.needs_input(i) || shared) {
        inputs.push_back(source.inputs[i]);
        arguments.push_back(tracer.add_input({}, make_abstract(type.dtype(), type.shape())));
      } else {
        arguments.push_back(is_abstract(type) ? filled(0, type.dtype(), type.shape()) : Var(type));
      }
    }
    const auto node = [&](const Vars& given) {
      return source.op->apply_all(given, source.attrs, source.outputs.size());
    };
    std::vector<std::string> names;
    for (std::size_t j = 0; j < source.outputs.size(); ++j) names.push_back(text("y{}", j));
    return without_parameters(data_of(finish_graph(tracer, Inliner::run(node, arguments), names)));
  }

  const std::vector<Value>& values_;
  std::map<std::string_view, const onnx::NodeProto*> protos_;
  std::map<std::string, std::size_t> graph_numbers_;
  std::vector<std::string> graphs_, nodes_;
};

}  // namespace

std::string write_provenance(const GraphData& graph, const Translation& translation, const onnx::GraphProto& encoded) {
  std::vector<std::string> weights, undecided;
  for (const Parameter& parameter : graph.parameters)
    (is_undecided(parameter.var) ? undecided : weights).push_back(json_of(graph.values[parameter.value].name));
  std::map<std::size_t, std::vector<const OnnxNode*>> forms;
  for (const OnnxNode& node : translation.body.nodes) {
    if (node.source) forms[*node.source].push_back(&node);
  }
  ProvenanceWriter writer(translation, encoded);
  for (const auto& [source, nodes] : forms) writer.add(translation.sources[source], nodes);
  return text(R"({{"version": {}, "weights": [{}], "undecided": [{}], {}{}}})", onnx::kProvenanceVersion, join(weights),
              join(undecided), has_half_values(graph) ? R"("halves": true, )" : "", writer.members());
}

}  // namespace spool::detail::exporting
