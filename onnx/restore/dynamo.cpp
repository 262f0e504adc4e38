// The dynamo exporter's optimiser folds each linear layer's transpose into a tensor such as val_93, and batch norm into
// the convolution before it. It also stores small equal tensors once, with no mark. But each node records the call that
// it came from, whose arguments name the tensors that were meant.
#include <algorithm>

#include "graph/imported_names.hpp"
#include "restore/dynamo_records.hpp"
#include "restore/restore.hpp"
#include "runtime/text.hpp"

namespace spool::detail::onnx {
namespace {

bool is_batch_norm(const FxCall& call) { return call.function.find("batch_norm") != std::string_view::npos; }

bool absorbs_batch_norm(const NodeProto& node) { return node.op.starts_with("Conv") || node.op == "Gemm"; }

// The argument of the call that becomes input `i` of the node, for the calls that usually read weights.
std::optional<std::size_t> argument_for(const FxCall& call, std::string_view op, std::size_t i) {
  const std::string_view function = call.function;
  if (function == "linear" && op == "Transpose") return 1;
  if (function == "linear" && op == "Add" && i == 1) return 2;
  if (function == "addmm" && op == "Gemm") return (i + 1) % 3;
  if (function.ends_with("layer_norm") && op == "LayerNormalization" && i > 0) return i + 1;
  const bool is_in_order = (function == "linear" && op == "Gemm") || (function == "embedding" && op == "Gather") ||
                           (function.starts_with("conv") && op.starts_with("Conv")) ||
                           (is_batch_norm(call) && op == "BatchNormalization") || (function == "add" && op == "Add") ||
                           (function == "sub" && op == "Sub") || (function == "mul" && op == "Mul") ||
                           (function == "div" && op == "Div") || (function == "pow" && op == "Pow") ||
                           (function == "matmul" && op == "MatMul");
  return is_in_order ? std::optional(i) : std::nullopt;
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

class DynamoRestorer {
 public:
  explicit DynamoRestorer(ModelEditor& editor) : editor_(editor), records_(editor.graph()) {}

  void restore(NodeProto& node) {
    const FxCall call(node.fx_node);
    if (is_batch_norm(call) && node.op != "BatchNormalization" && !absorbs_batch_norm(node)) {
      for (const std::string_view output : node.outputs) norm_calls_[output] = node.fx_node;
      return norm_helpers_.push_back(&node);
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!editor_.find(node.inputs[i])) continue;
      const std::string_view meant = meant_by(node, call, i);
      if (meant != node.inputs[i]) editor_.rewire(node, i, meant);
    }
    if (node.op == "BatchNormalization" && node.inputs.size() == 5) read_stored_statistics(node, call);
  }

  void drop_unread_updates() {
    for (auto node = norm_helpers_.rbegin(); node != norm_helpers_.rend(); ++node) editor_.remove_if_unread(**node);
  }

 private:
  // In training mode, a layer's second call takes its statistics from the results of the first. The optimiser replaces
  // those by the stored ones, perhaps merged, and then only the scale shows which layer it is.
  void read_stored_statistics(NodeProto& norm, const FxCall& call) {
    const std::string_view scale = tensor_at(call, 1);
    for (const std::size_t i : {3, 4}) {
      const auto update = norm_calls_.find(norm.inputs[i]);
      const auto first = norms_.find(update == norm_calls_.end() ? scale : update->second);
      if (first != norms_.end() && tensor_at(call, i).empty()) editor_.rewire(norm, i, first->second->inputs[i]);
    }
    for (const std::string_view key : {norm.fx_node, scale}) {
      if (!key.empty()) norms_.emplace(key, &norm);
    }
  }

  std::string_view tensor_for(std::string_view placeholder) const {
    const auto entry = records_.placeholders.find(placeholder);
    return entry == records_.placeholders.end() ? std::string_view() : entry->second;
  }

  // The module's tensor that an argument is, or else an empty name.
  std::string_view tensor_at(const FxCall& call, std::size_t position) const {
    const bool is_value = position < call.arguments.size() && call.arguments[position].starts_with('%');
    return is_value ? tensor_for(call.arguments[position].substr(1)) : std::string_view();
  }

  std::string_view meant_by(const NodeProto& node, const FxCall& call, std::size_t i) {
    const std::string_view stored = node.inputs[i];
    const std::string_view source = records_.tensors.contains(stored) ? stored : records_.folded_parameter(stored);
    if (i > 0 && is_batch_norm(call) && absorbs_batch_norm(node))
      return copy(stored, text("{}{}", stored, kFoldedSuffix), node.outputs.empty() ? "" : node.outputs[0]);

    if (call.function == "linear" && node.op == "MatMul" && i == 1 && !tensor_at(call, 1).empty()) {
      if (const std::string_view weight = transposed(stored, tensor_at(call, 1)); !weight.empty()) return weight;
    }
    if (const std::optional<std::size_t> position = argument_for(call, node.op, i)) {
      const std::string_view tensor = tensor_at(call, *position);
      if (!tensor.empty() && (source.empty() || source == stored)) return own(stored, tensor);
      const bool is_literal = *position >= call.arguments.size() || !call.arguments[*position].starts_with('%');
      if (is_literal && !source.empty()) return literal(stored);
    }
    if (source.empty()) return stored;
    const std::string_view tensor = mentioned_in_place_of(source, call);
    return source == stored ? own(stored, tensor) : copy(stored, text("{}{}", tensor, kFoldedSuffix));
  }

  // Where the call does not name `source`, the one of its tensors that does the same job.
  std::string_view mentioned_in_place_of(std::string_view source, const FxCall& call) const {
    Names tensors;
    for (const std::string_view value : call.values) {
      const std::string_view tensor = tensor_for(value);
      if (tensor == source) return source;
      if (!tensor.empty() && (!editor_.is_taken(tensor) || sources_.contains(tensor))) tensors.push_back(tensor);
    }
    if (tensors.size() > 1)
      std::erase_if(tensors, [&](std::string_view name) { return last_part(name) != last_part(source); });
    return tensors.size() == 1 ? tensors[0] : source;
  }

  // The initializer named `tensor`, which is made from `stored` if the exporter merged it into that.
  std::string_view own(std::string_view stored, std::string_view tensor) {
    if (const std::string other = text("{}{}", tensor, kTransposedSuffix); are_transposes(stored, other))
      return editor_.transpose_of(editor_.find(other)->name);
    const std::string_view made = made_from(stored, std::string(tensor));
    return made.empty() ? stored : made;
  }

  // The same for a `stored` that is its transpose. It is empty if the file's `tensor` has other values.
  std::string_view transposed(std::string_view stored, std::string_view tensor) {
    if (editor_.find(stored)->dims.size() != 2) return {};
    if (!editor_.is_taken(tensor)) return made_from(stored, text("{}{}", tensor, kTransposedSuffix));
    return are_transposes(stored, tensor) ? editor_.transpose_of(tensor) : std::string_view();
  }

  bool are_transposes(std::string_view stored, std::string_view other) {
    return editor_.find(other) && is_transpose(editor_.elements(stored), editor_.elements(other));
  }

  // The copy of `stored` that has this name, or an empty name if something else has it.
  std::string_view made_from(std::string_view stored, const std::string& name) {
    if (!editor_.is_taken(name)) sources_[editor_.add_copy(stored, name)] = stored;
    const auto made = sources_.find(name);
    return made != sources_.end() && made->second == stored ? made->first : std::string_view();
  }

  // One copy for each name and `user`.
  std::string_view copy(std::string_view stored, const std::string& name, std::string_view user = {}) {
    std::string_view& made = copies_[{stored, name, user}];
    if (made.empty()) made = editor_.add_copy(stored, name);
    return made;
  }

  // A number of the program that happened to equal a weight.
  std::string_view literal(std::string_view stored) {
    const std::string_view made = editor_.add_copy(stored, "literal");
    editor_.graph().initializers.back().is_literal = true;
    return made;
  }

  ModelEditor& editor_;
  DynamoRecords records_;
  /// Each BatchNormalization, by its call and by its scale.
  std::map<std::string_view, const NodeProto*> norms_;
  /// The other nodes of those calls, and the call that each of their values is from.
  std::vector<const NodeProto*> norm_helpers_;
  Entries norm_calls_;
  /// What each of the module's tensors that the file lacked was made from.
  Entries sources_;
  std::map<std::tuple<std::string_view, std::string, std::string_view>, std::string_view> copies_;
};

}  // namespace

void restore_dynamo_weights(ModelEditor& editor) {
  DynamoRestorer restorer(editor);
  for (NodeProto& node : editor.graph().nodes) restorer.restore(node);
  restorer.drop_unread_updates();
}

}  // namespace spool::detail::onnx
