#include "passes/patterns.hpp"

#include <spool/ops/linalg.hpp>

#include "core/builtins.hpp"
#include "core/shapes.hpp"
#include "graph/tracer.hpp"
#include "modes/retrace.hpp"
#include "passes/fused_operators.hpp"
#include "passes/view_index.hpp"

namespace spool::detail {
namespace {

// Each rule looks back from the last node of a pattern and replaces that node. The others are then pruned as dead code.
class Matcher {
 public:
  explicit Matcher(GraphData& graph) : graph_(graph), producers_(graph.values.size()), uses_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      std::fill_n(producers_.begin() + node.first_output, node.outputs, &node);
      for (const ValueId input : node.inputs) ++uses_[input];
    }
    for (const ValueId output : graph.outputs) ++uses_[output];
  }

  bool fusion(Node& node) {
    return gives_floats(node) && (log_likelihood(node) || add_to_product(node) || activate_product(node));
  }

  bool normalization(Node& node) {
    return gives_floats(node) && (softmax(node) || log_softmax(node) || standardize(node));
  }

  // The product whose transpose `id` is, if it is a large matrix that nothing else reads.
  const Node* transposed_product(ValueId id) const {
    constexpr std::int64_t kMinElements = 1 << 16;
    const Node* transpose = shape(id).size() == 2 ? made_by<"Transpose">(id) : nullptr;
    const Node* product = transpose ? made_by<"MatMul">(transpose->inputs[0]) : nullptr;
    return product && graph_.type(id).size() >= kMinElements ? product : nullptr;
  }

 private:
  bool gives_floats(const Node& node) const {
    return !shape(node.first_output).empty() && is_float(graph_.type(node.first_output).dtype());
  }

  const Shape& shape(ValueId id) const { return header(graph_.type(id)).shape; }

  // The node that makes `id`, if it is `op` and the value has exactly `uses` readers.
  const Node* made_by(ValueId id, const OpDef& op, int uses = 1) const {
    const Node* node = producers_[id];
    return node && node->op == &op && uses_[id] == uses ? node : nullptr;
  }
  template <Name Op>
  const Node* made_by(ValueId id, int uses = 1) const {
    return made_by(id, builtin<Op>(), uses);
  }

  std::optional<double> number(ValueId id) const {
    return graph_.is_constant(id) && shape(id).empty() ? std::optional(graph_.type(id).item()) : std::nullopt;
  }

  // What `id` reduces along the last axis, keeping that axis.
  template <Name Op>
  std::optional<ValueId> row_reduction(ValueId id) const {
    const Node* node = made_by<Op>(id);
    if (!node) return std::nullopt;
    Shape kept = shape(node->inputs[0]);
    if (kept.empty()) return std::nullopt;
    kept.back() = 1;
    return shape(id) == kept ? std::optional(node->inputs[0]) : std::nullopt;
  }

  // The x of where(abs(x) < ∞, x, …), which is how the lowering of ReduceMean guards against overflow.
  std::optional<ValueId> kept_if_finite(ValueId id) const {
    const Node* select = made_by<"Where">(id);
    const Node* less = select ? made_by<"Less">(select->inputs[0]) : nullptr;
    const Node* magnitude = less ? made_by<"Abs">(less->inputs[0]) : nullptr;
    const bool matches = magnitude && magnitude->inputs[0] == select->inputs[1] &&
                         shape(id) == shape(select->inputs[1]) &&
                         number(less->inputs[1]) == std::numeric_limits<double>::infinity();
    return matches ? std::optional(select->inputs[1]) : std::nullopt;
  }

  std::optional<ValueId> row_mean(ValueId id) const {
    if (const auto averaged = row_reduction<"ReduceMean">(id)) return averaged;
    const auto guarded = kept_if_finite(id);
    const Node* divide = guarded ? made_by<"Div">(*guarded, 2) : made_by<"Div">(id);
    const auto summed = divide ? row_reduction<"ReduceSum">(divide->inputs[0]) : std::nullopt;
    if (!summed || !is_known(shape(*summed).back())) return std::nullopt;
    return number(divide->inputs[1]) == shape(*summed).back() ? summed : std::nullopt;
  }

  // How many times the node that makes `id` reads x, if it gives x². Otherwise 0.
  int reads_to_square(ValueId id, ValueId x, int uses) const {
    const Node* node = uses_[id] == uses ? producers_[id] : nullptr;
    if (!node || node->inputs.empty() || node->inputs[0] != x) return 0;
    if (node->op == &builtin<"Mul">()) return node->inputs[1] == x ? 2 : 0;
    return node->op == &builtin<"Square">() || (node->op == &builtin<"Pow">() && number(node->inputs[1]) == 2) ? 1 : 0;
  }

  // The x of x - max(x).
  std::optional<ValueId> shifted(ValueId id, int uses) const {
    const Node* subtract = made_by<"Sub">(id, uses);
    const auto x = subtract ? row_reduction<"ReduceMax">(subtract->inputs[1]) : std::nullopt;
    return x && *x == subtract->inputs[0] ? x : std::nullopt;
  }

  // The new call is checked like any traced one, so a wrong pattern is an error and not a kernel that overruns a
  // buffer.
  bool replace(Node& node, const OpDef& op, SmallVector<ValueId, 4> inputs, Attrs attrs = {}) const {
    const Scoped origin(context.origin, &node.origin);
    Vars operands;
    for (const ValueId input : inputs) operands.emplace_back(graph_.type(input));
    const Call call{op, operands, attrs, node.outputs};
    check_schema(call);
    check_types(call);
    const Type inferred = op.infer(call)[0];
    const Tensor& expected = graph_.type(node.first_output);
    if (inferred.dtype != expected.dtype() || !may_equal(inferred.shape, expected.shape())) {
      call.fail("its replacement, {}, gives {}, but must give {}", op.name, describe(inferred.dtype, inferred.shape),
                describe(expected.dtype(), expected.shape()));
    }
    node.op = &op;
    node.inputs = std::move(inputs);
    node.attrs = std::move(attrs);
    return true;
  }

  // e / sum(e), with e = exp(x - max(x)).
  bool softmax(Node& node) const {
    if (node.op != &builtin<"Div">() || row_reduction<"ReduceSum">(node.inputs[1]) != node.inputs[0]) return false;
    const Node* exponential = made_by<"Exp">(node.inputs[0], 2);
    const auto x = exponential ? shifted(exponential->inputs[0], 1) : std::nullopt;
    return x && replace(node, builtin<"Softmax">(), {*x});
  }

  // s - log(sum(exp(s))), with s = x - max(x).
  bool log_softmax(Node& node) const {
    const Node* logarithm = node.op == &builtin<"Sub">() ? made_by<"Log">(node.inputs[1]) : nullptr;
    const auto summed = logarithm ? row_reduction<"ReduceSum">(logarithm->inputs[0]) : std::nullopt;
    const Node* exponential = summed ? made_by<"Exp">(*summed) : nullptr;
    const auto x = exponential && exponential->inputs[0] == node.inputs[0] ? shifted(node.inputs[0], 2) : std::nullopt;
    return x && replace(node, builtin<"LogSoftmax">(), {*x});
  }

  // One element from each row of a log-softmax.
  bool log_likelihood(Node& node) const {
    const Node* scores = node.op == &builtin<"GatherElements">() ? made_by<"LogSoftmax">(node.inputs[0]) : nullptr;
    if (!scores || graph_.type(node.inputs[1]).dtype() != int64) return false;
    Shape one_each = shape(node.inputs[0]);
    one_each.back() = 1;
    const std::int64_t axis = Call{*node.op, {}, node.attrs}.integer("axis");
    return (axis == -1 || axis == std::ssize(one_each) - 1) && shape(node.inputs[1]) == one_each &&
           replace(node, fused_log_likelihood(), {scores->inputs[0], node.inputs[1]});
  }

  // c / sqrt(mean(c²) + epsilon), with c = x - mean(x).
  bool standardize(Node& node) const {
    const Node* root = node.op == &builtin<"Div">() ? made_by<"Sqrt">(node.inputs[1]) : nullptr;
    const Node* padded = root ? made_by<"Add">(root->inputs[0]) : nullptr;
    const auto epsilon = padded ? number(padded->inputs[1]) : std::nullopt;
    const auto squares = epsilon ? row_mean(padded->inputs[0]) : std::nullopt;
    if (!epsilon || !squares) return false;
    const ValueId centred = node.inputs[0];
    const int reads = reads_to_square(*squares, centred, kept_if_finite(padded->inputs[0]) ? 2 : 1);
    const Node* subtract = reads > 0 ? made_by<"Sub">(centred, 1 + reads) : nullptr;
    if (!subtract || row_mean(subtract->inputs[1]) != subtract->inputs[0]) return false;
    return replace(node, builtin<"Standardize">(), {subtract->inputs[0]}, {{"epsilon", *epsilon}});
  }

  // Such a product becomes scalar code, which gains nothing by fusing, and knows more of the plain operator.
  bool has_tiny_matrices(const Node& product) const {
    constexpr Dim kMaxSide = 6;
    const auto is_tiny = [&](ValueId id) {
      const Shape& sizes = shape(id);
      return std::all_of(sizes.end() - std::min<std::ptrdiff_t>(std::ssize(sizes), 2), sizes.end(),
                         [](Dim size) { return size <= kMaxSide; });
    };
    return is_tiny(product.inputs[0]) && is_tiny(product.inputs[1]);
  }

  bool add_to_product(Node& node) const {
    if (node.op != &builtin<"Add">()) return false;
    const Shape& whole = shape(node.first_output);
    for (const std::size_t side : {1, 0}) {
      const Node* product = made_by<"MatMul">(node.inputs[side]);
      const ValueId addend = node.inputs[1 - side];
      if (!product || shape(node.inputs[side]) != whole || has_tiny_matrices(*product)) continue;
      const bool is_row =
          !shape(addend).empty() && shape(addend).back() == whole.back() && graph_.type(addend).size() == whole.back();
      if (is_row || shape(addend) == whole)
        return replace(node, fused_product(), {product->inputs[0], product->inputs[1], addend});
    }
    return false;
  }

  bool activate_product(Node& node) const {
    if (!node.op->pointwise || node.op->pointwise->vector_index < 0 || node.inputs.size() != 1) return false;
    const Node* product =
        made_by<"MatMul">(node.inputs[0]) ? producers_[node.inputs[0]] : made_by(node.inputs[0], fused_product());
    if (!product || product->attrs.find("activation")) return false;
    return replace(node, fused_product(), product->inputs, {{"activation", node.op->name}});
  }

  GraphData& graph_;
  std::vector<const Node*> producers_;
  std::vector<int> uses_;
};

void match_each(GraphData& graph, bool (Matcher::*rule)(Node&)) {
  Matcher matcher(graph);
  bool changed = false;
  for (Node& node : graph.nodes) changed = (matcher.*rule)(node) || changed;
  if (changed) prune(graph);
}

}  // namespace

void transpose_products(GraphData& graph) {
  const Matcher matcher(graph);
  std::vector<ValueId> dense = graph.outputs;
  for (const Node& node : graph.nodes) {
    if (is_builtin<"ScatterElements">(*node.op)) dense.push_back(node.inputs[0]);
  }
  std::map<ValueId, const Node*> products;
  for (const ValueId id : dense) {
    if (const Node* product = matcher.transposed_product(id)) products[id] = product;
  }
  if (products.empty()) return;
  graph = retrace(graph, [&](const Node& node, const Call& call, const Vars& values) -> Vars {
    const auto found = products.find(node.first_output);
    if (found == products.end()) return as_written(call);
    // Specialising has dropped any transpose that changes nothing.
    return {matmul(transpose(values[found->second->inputs[1]]), transpose(values[found->second->inputs[0]]))};
  });
}

void scale_before_transposing(GraphData& graph) {
  const auto scales_matrices = [&](const Node& node) {
    constexpr std::int64_t kMinElements = 1 << 12;
    const Tensor& result = graph.type(node.first_output);
    return is_builtin<"Mul", "Div">(*node.op) && result.rank() >= 2 && result.size() >= kMinElements &&
           graph.type(node.inputs[1]).size() == 1 && graph.type(node.inputs[0]).shape() == result.shape();
  };
  if (std::ranges::none_of(graph.nodes, scales_matrices)) return;
  const ViewIndex index(graph);
  const auto gains = [&](const Node& node) {
    if (!scales_matrices(node) || index.is_output[node.first_output]) return false;
    const Shape& strides = index.layouts[node.inputs[0]].strides;
    return strides.back() > 1 && strides[strides.size() - 2] == 1 &&
           std::ranges::all_of(index.readers[node.first_output],
                               [](const Node* reader) { return is_builtin<"MatMul">(*reader->op); });
  };
  if (std::ranges::none_of(graph.nodes, gains)) return;
  graph = retrace(graph, [&](const Node& node, const Call& call, const Vars&) -> Vars {
    if (!gains(node)) return as_written(call);
    return {matrix_transpose(call.op(Vars{matrix_transpose(call[0]), call[1]}))};
  });
}

void fuse_products(GraphData& graph) { match_each(graph, &Matcher::fusion); }

void match_normalizations(GraphData& graph) { match_each(graph, &Matcher::normalization); }

}  // namespace spool::detail
