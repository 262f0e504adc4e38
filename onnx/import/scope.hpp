// The walk over a model's nodes, which applies each one's rule under a tracer.
//
// A node that fails is recorded, and the walk goes on, so that one error can list all that is unsupported. Its outputs
// become placeholders if the model declares their types. Otherwise they are left undefined, and the nodes that read
// them are skipped.
#pragma once

#include <unordered_map>

#include "import/import.hpp"

namespace spool::detail::onnx {

/// Unwinds a rule whose subgraph has an undefined output. The refusal that caused it is already recorded.
struct UndefinedValue {};

/// The names of one graph, or of one call of a function.
class Scope {
 public:
  /// The main graph's.
  Scope(Import& import, const Opsets& opsets) : import_(import), opsets_(opsets) {}

  Import& import() const { return import_; }
  /// The version of the default domain, or 0.
  std::int64_t opset() const { return opsets_.contains({}) ? opsets_.at({}) : 0; }

  /// An attribute as it is, or the one of the function's call that it refers to. Null if the call gives none.
  const AttributeProto* resolved(const AttributeProto& attribute) const;

  /// Applies a graph, given a value for each input that has no initializer. Values that depend on a refused node are
  /// not defined().
  Vars apply_graph(const GraphProto& graph, const Vars& arguments);
  /// The same in a nested scope. Throws UndefinedValue if an output is not defined().
  Vars apply_subgraph(const GraphProto& graph, const Vars& arguments);

 private:
  Scope inner(const Opsets& opsets) const;
  /// An inner scope that sees this one's names.
  Scope nested() const;
  /// Notes what is unsupported inside a node whose inputs are undefined.
  void check_subgraphs(const NodeProto& node) const;
  void define(std::string_view name, const Var& value);
  const Var& value(std::string_view name) const;
  bool is_absent(std::string_view name) const { return name.empty() || absent_.contains(name); }
  void apply_nodes(const std::vector<NodeProto>& nodes);
  Vars apply_node(const NodeProto& node);
  Vars apply_function(const FunctionProto& function, const NodeProto& call, const Vars& arguments);
  /// The value with the derivatives that it had when spool exported it, if it did.
  Var restored(std::string_view name, const Var& imported) const;
  Var placeholder(std::string_view name) const;

  Import& import_;
  const Opsets& opsets_;
  /// The scope whose names this one sees too.
  const Scope* outer_ = nullptr;
  int depth_ = 0;
  /// In a function: the call's attributes, the inputs that it leaves out, and the text that places its nodes.
  std::map<std::string_view, const AttributeProto*> attributes_;
  std::set<std::string_view> absent_;
  std::string path_;
  std::unordered_map<std::string_view, Var> values_;
  std::unordered_map<std::string_view, const ValueProto*> declared_;
};

/// The inputs that a caller gives. Old exporters list every initializer as an input too.
std::vector<const ValueProto*> free_inputs(const GraphProto& graph);

/// Throws unless the value is a tensor with a supported type and a rank.
Port port_for(const ValueProto& value, Import& import);

}  // namespace spool::detail::onnx
