// The interpreter that turns spool's operators into ONNX nodes, by handing each to its rule.
#pragma once

#include <map>
#include <set>

#include "dispatch/interpreter.hpp"
#include "graph/graph_data.hpp"

namespace spool::detail::exporting {

struct OnnxNode;

/// An ONNX graph. A nested one may read the values of those around it.
struct OnnxGraph {
  /// The attribute that holds a nested one.
  std::string_view name;
  std::vector<ValueId> inputs, outputs;
  std::vector<OnnxNode> nodes;
};

/// An ONNX node, before it is encoded.
struct OnnxNode {
  std::string_view op;
  std::vector<ValueId> inputs, outputs;
  Attrs attrs;
  std::vector<OnnxGraph> subgraphs;
  /// The index in Translation::sources of the spool node that it was emitted for, if that is recorded.
  std::optional<std::size_t> source = {};
};

/// A spool node whose ONNX nodes might have other derivatives when they are imported. The model records it, so that
/// import can restore it.
struct SourceNode {
  const OpDef* op;
  Attrs attrs;
  std::vector<ValueId> inputs;
  /// The inputs' elements if they are constants, or else abstract tensors.
  std::vector<Tensor> types;
  /// Only floats have derivatives, so the other outputs are empty.
  std::vector<std::optional<ValueId>> outputs;

  /// Whether the model must keep an input for the restored node, even if none of the ONNX nodes reads it.
  bool needs_input(std::size_t i) const {
    return is_abstract(types[i]) && !(op->shape_only.has(i) && is_known(types[i].shape()));
  }
};

/// A graph in ONNX's operators. Each value that it uses has a name of its own.
struct Translation {
  std::vector<Value> values;
  /// The values that have elements.
  std::vector<ValueId> parameters, constants;
  OnnxGraph body;
  std::vector<SourceNode> sources;
  /// Those of `body`, with their named sizes.
  std::vector<Port> inputs, outputs;
};

/// Whether any value of the graph or its subgraphs is float16 or bfloat16.
bool has_half_values(const GraphData& graph);

class Builder final : public Interpreter {
 public:
  /// Throws an Error that lists every node that has no ONNX form.
  static Translation translate(const GraphData& graph);

  void process(const Call& call, Var* outputs) override;

  /// Adds an ONNX node.
  Vars emit(std::string_view op, std::span<const Var> inputs, const Types& results, Attrs attrs,
            std::vector<OnnxGraph> subgraphs = {});
  /// Translates the nodes of a graph or subgraph into the ONNX graph that is being built.
  Vars apply_graph(const GraphData& graph, std::span<const Var> arguments);
  /// Translates a call's subgraph as a nested graph, which takes `inputs` and reads `captures` from outside. Its
  /// outputs start with copies of those that `repeated` lists.
  OnnxGraph nest(const Call& call, std::string_view attribute, const Types& inputs, std::span<const Var> captures,
                 std::initializer_list<std::size_t> repeated = {});
  /// A value for a nested graph to take as an input.
  ValueId add_argument(const Type& type) { return slot_of(add_value(type, unused_name("argument"))); }

  /// Whether a symbol has come from a Shape, and so is not negative.
  bool is_size(Dim symbol) const { return sizes_.contains(symbol); }

 private:
  Builder() { activate(); }

  Var add_value(const Type& type, std::string name = {});
  Var var_for(ValueId id) const;
  ValueId id_of(const Var& var);
  ValueId renamed(const Var& var, std::string name);
  void add_output(const Var& value, Port port);
  Vars apply_node(const GraphData& graph, const Node& node, const Vars& inputs);
  void note_source(const Node& node, const Vars& inputs, Vars& outputs, std::size_t first_node);
  void check_refusals() const;
  std::string unused_name(std::string_view stem);
  void finish(OnnxGraph& body, std::vector<bool>& used);

  Translation result_;
  OnnxGraph* body_ = &result_.body;
  /// Deduplicates constants: small ones by type, shape and elements, and large ones by address.
  std::map<std::string, ValueId> constants_;
  std::set<Dim> sizes_;
  std::set<std::string> names_;
  std::map<std::string, int, std::less<>> next_suffix_;
  /// The name of the node being translated, after those of the nodes that it is in.
  std::string place_;
  /// The names of the refused nodes, by operator and reason.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> refusals_;
};

}  // namespace spool::detail::exporting
