// Which initializers are trained. ONNX itself does not say: exporters store statistics, masks and literals beside the
// weights. An exporter's record decides where there is one, and otherwise how a tensor is used. Its name never
// decides, though it may be a reason to ask.
#pragma once

#include <set>
#include <spool/tensor.hpp>

#include "import/provenance.hpp"
#include "import/uses.hpp"

namespace spool::detail::onnx {

enum class Role {
  constant,
  /// Inferred to be a weight from its use. Exporters merge equal tensors, so an operator that reads it as a
  /// hyperparameter gets a constant copy.
  weight,
  /// A weight by the exporter's record, wherever it is read.
  recorded_weight,
  /// A running statistic of batch norm, which training moves without a gradient.
  statistic,
  /// It could be a weight or a buffer, so whoever trains the model must say.
  undecided,
};

class WeightFinder {
 public:
  WeightFinder(const ModelProto& model, const Provenance& provenance, const Dataflow& flow);

  /// `elements` is contiguous.
  Role role_of(const TensorProto& proto, const Tensor& elements) const;

 private:
  void read_dynamo_records(const GraphProto& graph);
  bool may_be_a_filter(const TensorProto& proto, Uses uses) const;
  Role role_by_use(Uses uses, const Tensor& elements) const;

  std::unordered_map<const TensorProto*, Uses> uses_;
  std::map<std::string_view, Role> recorded_;
  std::set<const TensorProto*> statistics_;
  /// Set for a model that spool exported without a record. All of its initializers are parameters.
  bool all_are_weights_;
  /// Whether an initializer may be a literal of the program, and not only a parameter or a buffer.
  bool stores_literals_;
  /// Whether a gradient can reach only one initializer, so that there is nothing else to train.
  bool has_one_candidate_;
  bool is_from_pytorch_;
  bool is_from_dynamo_ = false;
  bool records_folding_ = false;
};

}  // namespace spool::detail::onnx
