#include "import/weights.hpp"

#include "dispatch/inference.hpp"
#include "graph/imported_names.hpp"
#include "import/fixed_tables.hpp"
#include "import/statistics.hpp"
#include "restore/dynamo_records.hpp"
#include "restore/editor.hpp"

namespace spool::detail::onnx {
namespace {

// PyTorch's TorchScript exporter writes literals as Constant nodes. Simplifiers turn those into initializers, the
// integer ones too.
bool may_store_literals(const ModelProto& model) {
  const GraphProto& graph = model.graph;
  if (model.producer != "pytorch") return true;
  return std::none_of(graph.nodes.begin(), graph.nodes.end(),
                      [](const NodeProto& node) { return node.op == "Constant"; }) &&
         std::any_of(graph.initializers.begin(), graph.initializers.end(),
                     [](const TensorProto& tensor) { return tensor.type == DataType::int64; });
}

// Whether a tensor has the shape that one of its uses gives to a weight.
bool fits_a_weight(Uses uses, const Tensor& elements) {
  const int axes = non_unit_axes(elements);
  return (uses.has(Use::lookup) && elements.rank() >= 2) || (uses.has(Use::position) && axes >= 2) ||
         (uses.has(Use::bias) && axes <= 1 && elements.rank() >= 1) || (uses.has(Use::layer_scale) && axes == 1) ||
         ((uses.has(Use::norm_affine) || uses.has(Use::token)) && axes >= 1);
}

}  // namespace

WeightFinder::WeightFinder(const ModelProto& model, const Provenance& provenance, const Dataflow& flow)
    : uses_(find_uses(flow)),
      statistics_(find_statistics(flow)),
      all_are_weights_(model.producer == "spool" && !provenance.exists()),
      stores_literals_(may_store_literals(model)),
      has_one_candidate_(
          std::count_if(uses_.begin(), uses_.end(), [](const auto& entry) { return !entry.second.empty(); }) == 1),
      is_from_pytorch_(model.producer == "pytorch") {
  read_dynamo_records(model.graph);
  for (const std::string_view name : provenance.weights) recorded_[name] = Role::recorded_weight;
  for (const std::string_view name : provenance.undecided) recorded_[name] = Role::undecided;
}

void WeightFinder::read_dynamo_records(const GraphProto& graph) {
  is_from_dynamo_ = graph.metadata.contains(kSignatureKey);
  if (!is_from_dynamo_) return;
  stores_literals_ = true;
  const DynamoRecords records(graph);
  const auto role = [](bool is_parameter) { return is_parameter ? Role::recorded_weight : Role::constant; };
  for (const auto& [name, is_parameter] : records.tensors) recorded_[name] = role(is_parameter);
  for (const auto& entry : records.folded)
    recorded_.emplace(entry.first, role(!records.folded_parameter(entry.first).empty()));
  records_folding_ = !records.folded.empty();
}

// PyTorch's layers call their matrices and kernels "weight". A module that multiplies or convolves by a tensor of
// another name may well hold a buffer, such as a blur's kernel, and the TorchScript exporter does not say.
bool WeightFinder::may_be_a_filter(const TensorProto& proto, Uses uses) const {
  const std::size_t dot = own_name(proto.name).rfind('.');
  return is_from_pytorch_ && uses.has(Use::layer) && proto.dims.size() >= 2 && dot != std::string_view::npos &&
         proto.name.find("weight", dot) == std::string_view::npos && !proto.name.ends_with(kFoldedSuffix);
}

Role WeightFinder::role_of(const TensorProto& proto, const Tensor& elements) const {
  if (is_narrow(elements.dtype())) {
    // These never train. As parameters they have names for LoRA to choose by, and no folding widens them.
    const bool is_large = elements.rank() >= 2 && elements.size() > kMaxKnownElements;
    return recorded_.contains(proto.name) || (is_large && !proto.is_literal) ? Role::weight : Role::constant;
  }
  if (!is_float(elements.dtype()) || proto.is_literal) return Role::constant;
  if (statistics_.contains(&proto)) return Role::statistic;
  if (all_are_weights_) return Role::weight;
  if (const auto entry = recorded_.find(is_from_dynamo_ ? own_name(proto.name) : proto.name); entry != recorded_.end())
    return entry->second;
  if (const auto entry = recorded_.find(proto.copied_from); entry != recorded_.end() && !proto.copied_from.empty())
    return entry->second;
  if (elements.size() == 0) return Role::constant;
  // Only a graph that is a function's default attribute is not analysed.
  const Uses uses = uses_.contains(&proto) ? uses_.at(&proto) : Use::other;
  if (!is_from_dynamo_) {
    const Role role = may_be_a_filter(proto, uses) ? Role::undecided : role_by_use(uses, elements);
    return role == Role::undecided && has_one_candidate_ ? Role::weight : role;
  }
  // Dynamo lists every parameter, so any other tensor is a literal, or was made by its constant folding. Folding may
  // turn batch norm into a bias, and if it is not recorded, may have made any weight.
  const Role role = role_by_use(is_uniform(elements) ? uses.without(Use::norm_input) : uses, elements);
  return role == Role::undecided && (records_folding_ || elements.size() == 1) ? Role::constant : role;
}

Role WeightFinder::role_by_use(Uses uses, const Tensor& elements) const {
  if (uses.has(Use::layer) || uses.has(Use::norm_input)) return Role::weight;
  if (uses.empty() || is_mask(elements) || is_sinusoidal(elements)) return Role::constant;
  if (fits_a_weight(uses, elements)) return Role::weight;

  if (elements.size() == 1) uses = uses.without(Use::epsilon);
  if (stores_literals_ && is_uniform(elements)) uses = uses.without(Use::setting);
  if (elements.size() > 1 && is_positive_and_decreasing(elements)) uses = uses.without(Use::frequency);
  return uses.empty() ? Role::constant : Role::undecided;
}

}  // namespace spool::detail::onnx
