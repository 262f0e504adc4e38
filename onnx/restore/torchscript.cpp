// The TorchScript exporter stores equal tensors once, and gives the others as Identity nodes under their own names.
// What it computes from weights, such as a linear layer's transpose, gets a name like onnx::MatMul_60. It makes one of
// those for each call of the layer, and for each layer that shares the weight.
#include <algorithm>

#include "graph/imported_names.hpp"
#include "restore/restore.hpp"
#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::onnx {
namespace {

bool is_number(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
}

// "/layer1/layer1.0/conv1/Conv" gives "layer1.0.conv1": the items of a list repeat the list's name.
std::string module_name(const NodeProto& node) {
  std::string name;
  std::string_view outer, rest = scope_of(node);
  while (rest.size() > 1) {
    const std::string_view part = rest.substr(1, rest.find('/', 1) - 1);
    const bool repeats = !outer.empty() && part.starts_with(outer) && part.substr(outer.size()).starts_with('.');
    if (!repeats && !name.empty()) name += '.';
    name += part.substr(repeats ? outer.size() : 0);
    outer = part;
    rest.remove_prefix(part.size() + 1);
  }
  return name;
}

class TorchScriptRestorer {
 public:
  explicit TorchScriptRestorer(ModelEditor& editor) : editor_(editor) {
    for (const TensorProto& tensor : editor.graph().initializers) {
      if (editor.find(tensor.name) && !is_anonymous(tensor.name) && tensor.dims.size() == 2)
        stored_by_shape_[{tensor.dims[0], tensor.dims[1]}].push_back(tensor.name);
    }
    for (NodeProto& node : editor.graph().nodes) {
      if (node.op == "Identity" && node.name.starts_with("Identity_") && node.inputs.size() == 1 &&
          node.outputs.size() == 1 && editor.find(node.inputs[0]) && !editor.find(node.outputs[0])) {
        editor.replace_by_copy(node);
        originals_[node.outputs[0]] = node.inputs[0];
      } else if (node.op != "Constant" && node.op != "Add") {
        scopes_.insert(scope_of(node));
      }
    }
  }

  void restore(NodeProto& node) {
    if (node.op == "Identity") return;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string_view stored = node.inputs[i];
      if (!is_anonymous(stored) || !editor_.find(stored) || editor_.find(stored)->dims.empty()) continue;
      if (!seen_.insert(stored).second) continue;
      const std::vector<ModelEditor::Reader> readers = editor_.readers(stored);
      if (readers.size() != editor_.reads(stored)) continue;
      const bool is_linear = node.op == "MatMul" && i == 1 && editor_.find(stored)->dims.size() == 2;
      const std::string module = module_name(node);
      if (const std::string_view weight = is_linear ? linear_weight(node, stored) : ""; !weight.empty()) {
        editor_.rewire_all(stored, weight);
      } else {
        const std::string_view label = stored.substr(stored.rfind(':') + 1);
        editor_.rewire_all(stored, editor_.add_copy(stored, text("{}{}{}{}", module, module.empty() ? "" : ".", label,
                                                                 kFoldedSuffix)));
      }
    }
  }

 private:
  // The value to read in place of `stored`, or an empty name if its weight cannot be told.
  std::string_view linear_weight(const NodeProto& product, std::string_view stored) {
    const std::string plain = weight_name(product), name = text("{}{}", plain, kTransposedSuffix);
    // A layer's second call is named like fc_1, and its tensor is a copy of the first call's.
    if (const auto first = weights_.find(originals_.contains(stored) ? originals_.at(stored) : "");
        first != weights_.end()) {
      const auto& [weight, module] = first->second;
      const std::string again = module_name(product);
      if (name == weight ||
          (again.starts_with(module + '_') && is_number(again.substr(module.size() + 1)) && bias_of(product).empty()))
        return weight;
    }
    std::string_view weight = tied_to(stored);
    if (!weight.empty()) {
      weight = editor_.transpose_of(weight);
    } else if (!plain.empty() && !editor_.is_taken(plain) && !editor_.is_taken(name)) {
      weight = editor_.add_copy(stored, name);
    }
    if (!weight.empty()) weights_[stored] = {weight, module_name(product)};
    return weight;
  }

  std::string_view bias_of(const NodeProto& product) const {
    for (const auto& [sum, i] : editor_.readers(product.outputs.empty() ? "" : product.outputs[0])) {
      if (sum->op != "Add" || sum->inputs.size() != 2 || scope_of(*sum) != scope_of(product)) continue;
      if (const std::string_view other = sum->inputs[1 - i]; editor_.find(other) && other.ends_with("bias"))
        return other;
    }
    return {};
  }

  // A bias has the layer's exact name. A node's name leaves out the modules that were not called themselves.
  std::string weight_name(const NodeProto& product) const {
    if (const std::string_view bias = bias_of(product); !bias.empty())
      return text("{}weight", bias.substr(0, bias.rfind("bias")));
    const std::string_view scope = scope_of(product);
    const auto next = scopes_.lower_bound(scope);
    const bool is_alone =
        next != scopes_.end() && (std::next(next) == scopes_.end() || !std::next(next)->starts_with(scope));
    const std::string module = module_name(product);
    return scope.empty() || !is_alone ? "" : module.empty() ? "weight" : module + ".weight";
  }

  // Matrices that are filled with one number are equal without being tied.
  std::string_view tied_to(std::string_view stored) {
    const Shape shape = editor_.find(stored)->dims;
    const auto candidates = stored_by_shape_.find({shape[1], shape[0]});
    if (candidates == stored_by_shape_.end()) return {};
    const Tensor matrix = editor_.elements(stored);
    if (is_uniform(matrix)) return {};
    for (const std::string_view name : candidates->second) {
      if (corners_of(name) == corners(matrix) && is_transpose(matrix, editor_.elements(name))) return name;
    }
    return {};
  }

  // A few elements that transposing leaves in place, so that most matrices need not be read again to be compared.
  static std::vector<double> corners(const Tensor& matrix) {
    if (matrix.size() == 0) return {};
    return visit_float(matrix.dtype(), [&]<class T>(T) {
      return std::vector<double>{matrix.data<T>().front(), matrix.data<T>().back()};
    });
  }

  const std::vector<double>& corners_of(std::string_view name) {
    if (!corners_.contains(name)) corners_[name] = corners(editor_.elements(name));
    return corners_.at(name);
  }

  ModelEditor& editor_;
  /// The matrices that the file stores under the user's names.
  std::map<std::pair<std::int64_t, std::int64_t>, Names> stored_by_shape_;
  std::map<std::string_view, std::vector<double>> corners_;
  /// What each copy was an Identity of.
  Entries originals_;
  std::set<std::string_view> seen_;
  /// The scope of each node that does more than add a bias.
  std::multiset<std::string_view> scopes_;
  /// For each transposed tensor so far, what replaces it and the module that read it.
  std::map<std::string_view, std::pair<std::string_view, std::string>> weights_;
};

}  // namespace

void restore_torchscript_weights(ModelEditor& editor) {
  TorchScriptRestorer restorer(editor);
  for (NodeProto& node : editor.graph().nodes) restorer.restore(node);
}

}  // namespace spool::detail::onnx
