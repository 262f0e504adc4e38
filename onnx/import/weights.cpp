#include "import/weights.hpp"

#include "import/fixed_tables.hpp"

namespace spool::detail::onnx {
namespace {

// PyTorch's dynamo exporter writes both. The signature has lines such as `p_w: PARAMETER target='w'`, and the
// sources of a folded tensor read `['w', 'val_3']`.
constexpr std::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
constexpr std::string_view kFoldedFromKey = "pkg.onnxscript.optimizer.folded_from";

// Calls `visit(before, quoted)` for each text in single quotes.
template <class Visit>
void for_each_quoted(const Entries& metadata, std::string_view key, const Visit& visit) {
  const auto entry = metadata.find(key);
  for (std::string_view rest = entry == metadata.end() ? std::string_view() : entry->second;;) {
    const std::size_t open = rest.find('\''), close = rest.find('\'', open + 1);
    if (close == std::string_view::npos) return;
    visit(rest.substr(0, open), rest.substr(open + 1, close - open - 1));
    rest.remove_prefix(close + 1);
  }
}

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
      all_are_weights_(model.producer == "spool" && !provenance.exists()),
      stores_literals_(may_store_literals(model)),
      has_one_candidate_(
          std::count_if(uses_.begin(), uses_.end(), [](const auto& entry) { return !entry.second.empty(); }) == 1) {
  read_dynamo_records(model.graph);
  for (const std::string_view name : provenance.weights) recorded_[name] = Role::recorded_weight;
  for (const std::string_view name : provenance.undecided) recorded_[name] = Role::undecided;
}

void WeightFinder::read_dynamo_records(const GraphProto& graph) {
  for_each_quoted(graph.metadata, kSignatureKey, [&](std::string_view before, std::string_view name) {
    recorded_[name] = before.ends_with(": PARAMETER target=") ? Role::recorded_weight : Role::constant;
  });
  is_from_dynamo_ = graph.metadata.contains(kSignatureKey);
  if (!is_from_dynamo_) return;
  stores_literals_ = true;
  std::map<std::string_view, Role> folded;
  for (const ValueProto& value : graph.values) {
    for_each_quoted(value.metadata, kFoldedFromKey, [&](std::string_view, std::string_view source) {
      Role& role = folded.try_emplace(value.name, Role::constant).first->second;
      if (recorded_.contains(source) && recorded_.at(source) != Role::constant) role = Role::recorded_weight;
    });
  }
  records_folding_ = !folded.empty();
  recorded_.merge(folded);
}

Role WeightFinder::role_of(const TensorProto& proto, const Tensor& elements) {
  if (!is_float(elements.dtype())) return Role::constant;
  if (all_are_weights_) return Role::weight;
  if (const auto entry = recorded_.find(proto.name); entry != recorded_.end()) return entry->second;
  if (elements.size() == 0) return Role::constant;
  // Only a graph that is a function's default attribute is not analysed.
  const Uses uses = uses_.contains(&proto) ? uses_.at(&proto) : Use::other;
  if (!is_from_dynamo_) {
    const Role role = role_by_use(uses, elements);
    if (role == Role::weight && uses.has(Use::lookup)) tables_.push_back(elements);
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
  const auto is_tied = [&](const Tensor& table) { return is_transpose(elements, table); };
  if (uses.has(Use::product) && std::any_of(tables_.begin(), tables_.end(), is_tied)) return Role::weight;

  if (elements.size() == 1) uses = uses.without(Use::epsilon);
  if (stores_literals_ && is_uniform(elements)) uses = uses.without(Use::setting);
  if (elements.size() > 1 && is_positive_and_decreasing(elements)) uses = uses.without(Use::frequency);
  return uses.empty() ? Role::constant : Role::undecided;
}

}  // namespace spool::detail::onnx
