#include "import/weights.hpp"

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

bool is_named_as_buffer(std::string_view name) {
  return name.ends_with("running_mean") || name.ends_with("running_var") || name.ends_with("mask") ||
         name.ends_with("inv_freq");
}

// These names belong to values in the middle of a graph. A matrix among them is usually a weight, transposed.
bool is_named_as_literal(std::string_view name, int rank) {
  const bool made_up = name.starts_with("val_") || name.find("_output_") != std::string_view::npos;
  return made_up && (rank < 2 || name.find("Constant") != std::string_view::npos);
}

// A mask to add holds a huge negative number, and a causal one to compare with is a lower triangle of ones.
template <class T>
bool holds_mask(std::span<const T> values, const Shape& shape) {
  constexpr T kHugelyNegative = -1e9;
  if (std::any_of(values.begin(), values.end(), [](T value) { return value <= kHugelyNegative; })) return true;
  const std::int64_t side = shape.size() < 2 ? 0 : shape.back();
  if (side < 3 || std::ssize(values) / side != side) return false;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != (i % side <= i / side ? 1 : 0)) return false;
  }
  return true;
}

}  // namespace

WeightFinder::WeightFinder(const ModelProto& model) : takes_all_(model.producer == "spool") {
  for_each_quoted(model.graph.metadata, kSignatureKey, [&](std::string_view before, std::string_view name) {
    recorded_[name] = before.ends_with(": PARAMETER target=");
  });
  if (recorded_.empty()) return;
  std::map<std::string_view, bool> folded;
  for (const ValueProto& value : model.graph.values) {
    for_each_quoted(value.metadata, kFoldedFromKey, [&](std::string_view, std::string_view source) {
      folded[value.name] |= recorded_.contains(source) && recorded_.at(source);
    });
  }
  recorded_.merge(folded);
}

bool WeightFinder::is_weight(std::string_view name, const Tensor& elements) const {
  if (!is_float(elements.dtype())) return false;
  if (takes_all_) return true;
  if (const auto entry = recorded_.find(name); entry != recorded_.end()) return entry->second;
  if (elements.size() == 0 || is_named_as_buffer(name) || is_named_as_literal(name, elements.rank())) return false;
  return elements.dtype() == float32 ? !holds_mask(elements.data<float>(), elements.shape())
                                     : !holds_mask(elements.data<double>(), elements.shape());
}

}  // namespace spool::detail::onnx
