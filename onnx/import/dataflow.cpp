#include "import/dataflow.hpp"

namespace spool::detail::onnx {
namespace {

// The names of one graph, or of one call of a function.
class FlowScope {
 public:
  FlowScope(Dataflow& flow, const Dataflow::FindFunction& function_for, const FlowScope* outer = nullptr)
      : flow_(flow), function_for_(function_for), outer_(outer) {}

  std::vector<std::size_t> add_graph(const GraphProto& graph) {
    for (const TensorProto& tensor : graph.initializers) flow_.initializers[&tensor] = define(tensor.name);
    for (const ValueProto& input : graph.inputs) {
      if (!names_.contains(input.name)) flow_.inputs[define(input.name)] = &input;
    }
    for (const NodeProto& node : graph.nodes) add_node(node);
    std::vector<std::size_t> outputs;
    for (const ValueProto& output : graph.outputs) outputs.push_back(find(output.name));
    return outputs;
  }

 private:
  std::size_t define(std::string_view name) { return names_[name] = flow_.values++; }

  std::size_t find(std::string_view name) const {
    for (const FlowScope* scope = this; scope && !name.empty(); scope = scope->outer_) {
      if (const auto entry = scope->names_.find(name); entry != scope->names_.end()) return entry->second;
    }
    return Dataflow::kAbsent;
  }

  void add_node(const NodeProto& node) {
    Dataflow::Call call{&node, {}, {}};
    for (const std::string_view name : node.inputs) call.inputs.push_back(find(name));
    if (const FunctionProto* function = function_for_(node)) return add_function(*function, call);
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graph) continue;
      for (const std::size_t result : FlowScope(flow_, function_for_, this).add_graph(*attribute.graph))
        call.inputs.push_back(result);
    }
    for (const std::string_view name : node.outputs) call.outputs.push_back(define(name));
    flow_.calls.push_back(std::move(call));
  }

  void add_function(const FunctionProto& function, const Dataflow::Call& call) {
    FlowScope body(flow_, function_for_);
    for (std::size_t i = 0; i < function.inputs.size(); ++i) body.names_[function.inputs[i]] = call.input(i);
    for (const NodeProto& node : function.nodes) body.add_node(node);
    for (std::size_t j = 0; j < std::min(function.outputs.size(), call.proto->outputs.size()); ++j)
      names_[call.proto->outputs[j]] = body.find(function.outputs[j]);
  }

  Dataflow& flow_;
  const Dataflow::FindFunction& function_for_;
  const FlowScope* outer_;
  std::unordered_map<std::string_view, std::size_t> names_;
};

}  // namespace

Dataflow::Dataflow(const GraphProto& graph, const FindFunction& function_for) {
  outputs = FlowScope(*this, function_for).add_graph(graph);
}

}  // namespace spool::detail::onnx
