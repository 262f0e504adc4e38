// The interpreter that records operators into a graph, inferring their outputs and running none.
#pragma once

#include <map>

#include "dispatch/interpreter.hpp"
#include "dispatch/provenance.hpp"
#include "graph/node_order.hpp"
#include "graph/traced_gradients.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {

class Tracer final : public Interpreter {
 public:
  enum class Scope {
    /// Parameters join the graph, and other outside values become constants.
    top_level,
    /// Outside values other than small constants become extra inputs: see captures().
    subgraph,
  };

  explicit Tracer(Scope scope);

  void process(const Call& call, Var* outputs) override;
  Tracer* as_tracer() override { return this; }
  bool is_top_level_tracer() const override { return scope_ == Scope::top_level; }
  Var read_parameter(const Var& parameter) override { return lift(parameter); }
  bool write_parameters(std::span<const Assignment> assignments) override;

  Var add_input(const Port& port);
  /// `type` is abstract.
  Var add_input(std::string name, Tensor type);
  /// A constant that is not merged with equal ones.
  Var add_constant(std::string name, Tensor value);
  /// The graph's value for any Var, added if it is from outside.
  Var lift(const Var& var) { return var_for(id_of(var)); }

  /// Notes that the trace has used a device. The first that is not the CPU becomes the graph's.
  void note_device(Device device) { graph_.device = graph_.device.is_cpu() ? device : graph_.device; }

  /// The name of a value of this graph.
  std::string& name(const Var& var) { return graph_.values[id_of(var)].name; }
  bool is_node_output(const Var& var) { return produced_[id_of(var)]; }
  GraphData& graph() { return graph_; }
  TracedGradients& gradients() { return gradients_; }

  /// The outside values behind the inputs that follow those added explicitly.
  const Vars& captures() const { return captures_; }
  /// The mark that a result would have got from the constants, if the operators had run.
  const ThreadMark& mark_of_constants() const { return mark_of_constants_; }

  /// Ends the trace.
  GraphData finish(const Vars& outputs);
  /// For sort_expressions().
  const std::vector<std::uint32_t>& expression_starts() const { return expression_starts_; }

 private:
  ValueId add_value(std::string name, Tensor type, bool produced = false);
  Var var_for(ValueId id) const;
  ValueId id_of(const Var& given, bool differentiable = true);
  ValueId outside_id(const Var& var, bool differentiable);
  ValueId parameter_id(const Var& parameter);
  ValueId capture_id(const Var& var);
  ValueId constant_id(const Tensor& tensor);
  void assign(const Var& parameter, const Var& value);
  bool continues_expression(const Node& node);

  Scope scope_;
  GraphData graph_;
  std::vector<bool> produced_;
  std::vector<std::uint32_t> expression_starts_;
  /// What the last node is the expansion of, or null if it was applied for its own sake.
  const Origin* expanded_ = nullptr;
  bool follows_effect_ = false;
  std::map<std::string, Dim> named_sizes_;
  std::unordered_map<const ParameterCell*, std::size_t> parameters_;
  std::unordered_map<std::string, ValueId> small_constants_;
  /// By header and version. Each holds its tensor, so that the header is not reused.
  std::map<std::pair<const Header*, std::uint32_t>, std::pair<Tensor, ValueId>> large_constants_;
  std::map<std::tuple<const void*, const void*, std::uint64_t, std::uint32_t>, ValueId> captured_ids_;
  Vars captures_;
  Snapshots snapshots_;
  ThreadMark mark_of_constants_;
  TracedGradients gradients_;
};

/// The innermost tracer that is making a whole graph, if any.
Tracer* top_level_tracer();

/// A function traced to be an attribute. The graph's last inputs stand for `captures`.
struct Closure {
  Subgraph graph;
  Vars captures;
};

/// Traces `f` on arguments described by abstract tensors.
Closure trace_closure(const Function& f, const std::vector<Tensor>& types);

/// Abstract tensors for the given values.
std::vector<Tensor> types_of(std::span<const Var> vars);

}  // namespace spool::detail
