// What all the scopes of one model share: its weights, its functions, and what the user is to be told.
#pragma once

#include <array>
#include <set>
#include <spool/onnx.hpp>

#include "graph/tracer.hpp"
#include "import/statistics.hpp"
#include "import/weights.hpp"
#include "proto/external.hpp"

namespace spool::detail::onnx {

/// Aborts the import of a model that is too large or too deep. It is not an Error, which would refuse only one node.
struct TooLarge {
  std::string reason;
};

class Import {
 public:
  Import(const ModelProto& model, std::optional<std::filesystem::path> file, const OnnxOptions& options);

  Tracer& tracer() { return tracer_; }
  /// The sizes that the model has read from tensors.
  std::set<Dim>& sizes() { return sizes_; }
  std::string_view producer() const { return producer_; }
  Provenance& provenance() { return provenance_; }
  /// A name for a size that the model leaves unnamed. It is `stem`, unless another size has that name.
  std::string unused_size_name(std::string stem);
  const FunctionProto* function_for(const NodeProto& node) const;

  /// Half precision becomes float32, but only in a model that has weights of that type. It stays if spool exported it
  /// as a type of the graph.
  DType dtype(DataType type) const;
  Tensor tensor(const TensorProto& proto);
  /// A constant, or a parameter if it may be a weight. Asking again gives the same one.
  Var initializer(const TensorProto& proto);
  /// Whether a value is a parameter that may be trained even where an operator reads it as a setting.
  bool is_trained_everywhere(const Var& value) const { return trained_everywhere_.contains(cell_of(value)); }
  bool is_statistic(const Var& value) const { return statistics_.contains(cell_of(value)); }
  bool is_read(const NodeProto& node, std::size_t output) const { return read_outputs_.contains({&node, output}); }
  /// A new parameter that holds a random key.
  Var add_key(std::optional<double> seed);
  /// A constant in place of a parameter. Any other value stays as it is.
  Var frozen(const Var& value);

  void notice(const std::string& what);
  /// Notes that `place`, which is `what` kind of thing, cannot be imported.
  void refuse(std::string_view what, const std::string& place, const std::string& reason);
  /// Throws if anything was refused.
  void check() const;
  /// These throw TooLarge past the limits on files. check_expansion() catches most such models first, but it cannot
  /// count a subgraph that a rule applies twice, or one that is a function's default attribute.
  void count_node();
  static void check_depth(std::int64_t scopes);

 private:
  struct Places {
    std::vector<std::string> listed;
    std::set<std::string> all;
  };

  NarrowTypes halves() const { return provenance_.has_halves ? NarrowTypes::keep : NarrowTypes::widen; }
  Var read_initializer(const TensorProto& proto);
  void check_initializers(const GraphProto& graph);

  ExternalFiles files_;
  const OnnxOptions& options_;
  std::map<std::array<std::string_view, 3>, const FunctionProto*> functions_;
  std::string_view producer_;
  Provenance provenance_;
  std::optional<WeightFinder> weights_;
  bool has_half_weights_;
  std::int64_t nodes_ = 0;
  MemoryBudget memory_;
  std::map<const TensorProto*, Var> initializers_;
  std::map<const ParameterCell*, Var> frozen_;
  std::set<const ParameterCell*> trained_everywhere_, statistics_;
  ReadOutputs read_outputs_;
  std::int64_t keys_ = 0;
  std::set<Dim> sizes_;
  std::set<std::string, std::less<>> size_names_;
  std::set<std::string> notices_;
  /// The names of what was refused, by its kind and the reason.
  std::map<std::pair<std::string, std::string>, Places> refusals_;
  Tracer tracer_{Tracer::Scope::top_level};
};

}  // namespace spool::detail::onnx
