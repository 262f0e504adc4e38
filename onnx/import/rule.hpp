// A rule lowers one ONNX operator, in all its versions, by applying spool's operators to the node's inputs.
//
// A rule refuses a node by throwing any Error. So does the importer, if the rule left an attribute unread or an output
// unmade: nothing in a model is ever ignored by accident.
#pragma once

#include <spool/function.hpp>

#include "core/shapes.hpp"
#include "proto/model.hpp"

namespace spool::detail::onnx {

class Scope;

/// A node, as its rule sees it.
class OnnxNode {
 public:
  /// `inputs` that were left out are not defined().
  OnnxNode(const NodeProto& proto, Vars inputs, Scope& scope);

  std::string_view op() const { return proto_.op; }
  /// The version of the default domain that the node is written in.
  std::int64_t opset() const;
  /// The program that wrote the model, such as "pytorch".
  std::string_view producer() const;

  std::size_t size() const { return inputs_.size(); }
  bool has_input(std::size_t i) const { return i < size() && inputs_[i].defined(); }
  /// Throws if the input was left out.
  const Var& operator[](std::size_t i) const;
  /// The inputs from `first` on. Throws if one was left out.
  Vars from(std::size_t first) const;
  /// An input that is never trained, even if it is a parameter elsewhere.
  Var statistic(std::size_t i) const;
  /// Whether an input is a parameter that only this batch norm reads, as a running statistic.
  bool is_running_statistic(std::size_t i) const;
  /// An input that is a hyperparameter, such as an exponent. It is trained only if the exporter or the user says that
  /// it is a weight.
  Var literal(std::size_t i) const;
  /// The elements of an input, if they are known while importing and are never trained.
  std::optional<Tensor> known(std::size_t i) const;
  /// The same, refusing the node if they are not. `name` is the input's, for the message.
  Tensor constant(std::size_t i, std::string_view name) const;

  std::size_t outputs() const { return proto_.outputs.size(); }
  bool has_output(std::size_t j) const { return j < outputs() && !proto_.outputs[j].empty(); }
  /// Whether anything reads an output other than the first.
  bool is_read(std::size_t j) const;

  /// A random key that differs at each run of the graph. It starts from the attribute "seed", if there is one.
  Var key();

  /// Attributes. One with no fallback is required.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double number(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string_view> fallback = {});
  Shape integers(std::string_view name, const std::optional<Shape>& fallback = {});
  /// These two are empty if the attribute is absent.
  std::vector<double> numbers(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  Tensor tensor(std::string_view name);
  /// An integer attribute that names a type.
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  /// A function that applies a subgraph. It sees the values around the node, and is valid while the rule runs.
  Function graph(std::string_view name);
  /// For an attribute that cannot change the result.
  void ignore(std::string_view name) { read_.emplace_back(name); }

  /// `axis` counted from the front, after checking it against `rank`.
  static std::int64_t resolve(std::int64_t axis, std::int64_t rank);

  /// Inference has symbols both for named sizes and for unknown data. These remember which are sizes.
  void note_sizes(const Shape& shape) const;
  bool is_size(Dim symbol) const;

  /// Tells the user that the import differs from the model. Each text is told once.
  void notice(const std::string& what) const;
  /// The notice for a node that is written in training mode, and imported in evaluation mode.
  void note_training_mode() const;

  /// Throws if there is an attribute that the rule has not read.
  void check_attributes() const;

 private:
  const AttributeProto* find(std::string_view name) const;
  const AttributeProto* read(std::string_view name, AttributeType type, bool required);

  const NodeProto& proto_;
  Vars inputs_;
  Scope& scope_;
  std::vector<std::string> read_;
};

/// What a rule gives: one Var, or a Var for each output. Those that the node leaves out need not be defined().
struct Results : Vars {
  using Vars::Vars;
  Results(Var only) : Vars{std::move(only)} {}
  Results(Vars all) : Vars(std::move(all)) {}
};

struct Rule {
  std::string_view op;
  /// The numbers of inputs that any version takes.
  Arity inputs;
  Results (*lower)(OnnxNode& node);
  /// What a user should know, such as what is refused, for the table in the docs.
  std::string_view note = {};
  /// The oldest opset that the rule is right for. Below kOldestOpset, it says that the operator has not changed since.
  std::int64_t since = kOldestOpset;
};

using Rules = std::vector<Rule>;

/// Every rule, by operator.
const std::map<std::string_view, Rule>& import_rules();

Rules elementwise_rules();
Rules reduction_rules();
Rules shape_rules();
Rules indexing_rules();
Rules signal_rules();
Rules network_rules();
Rules quantized_rules();
Rules random_rules();
Rules window_rules();
Rules norm_rules();
Rules attention_rules();
Rules grid_rules();
Rules resampling_rules();
Rules recurrent_rules();
Rules control_rules();
/// These come last, and apply only to operators that have no rule yet.
Rules mapped_rules();

}  // namespace spool::detail::onnx
