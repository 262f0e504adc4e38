// Reductions, running products and sorting.
#include "import/rules/arithmetic.hpp"
#include "import/rules/lists.hpp"

namespace spool::detail::onnx {
namespace {

// Reduces `x` over the node's axes.
template <Name Op>
Var reduced_by(OnnxNode& node, const Var& x) {
  Attrs attrs;
  if (!node.flag("keepdims", true)) attrs = attrs.with("keepdims", false);
  if (node.flag("noop_with_empty_axes")) attrs = attrs.with("noop_with_empty_axes", true);
  return apply_with_lists(builtin<Op>(), x, {{"axes", attribute_or_input(node, "axes", 1)}}, attrs);
}

template <Name Op>
Results import_reduction(OnnxNode& node) {
  return reduced_by<Op>(node, node[0]);
}

// Roots and logarithms of integers are taken in float64, and truncated.
Var real_valued(const Var& x) { return is_float(x.dtype()) ? x : cast(x, float64); }

template <Name Op>
Results import_real_reduction(OnnxNode& node) {
  return cast(reduced_by<Op>(node, real_valued(node[0])), node[0].dtype());
}

Results import_log_sum(OnnxNode& node) {
  return cast(log(reduced_by<"ReduceSum">(node, real_valued(node[0]))), node[0].dtype());
}

// In ONNX the maximum or minimum of no elements is the identity, such as -infinity. In spool it is an error.
template <Name Op, bool Largest>
Results import_extreme(OnnxNode& node) {
  const Var& x = node[0];
  if (product(dims(x)) != 0) return reduced_by<Op>(node, x);
  const Var zero = reduced_by<"ReduceSum">(node, cast(x, float64));
  const double identity = (Largest ? -1 : 1) * std::numeric_limits<double>::infinity();
  return cast(Largest && x.dtype() == boolean ? zero : zero + identity, x.dtype());
}

Var running_product(const Var& x, int axis, bool exclusive, bool reverse) {
  if (is_float(x.dtype())) {
    const Var before = op<"Recurrence">({x, zeros_like(x)}, {{"axis", axis}, {"initial", 1.0}, {"reverse", reverse}});
    return exclusive ? before : before * x;
  }
  const auto oriented = [&](const Var& y) {
    return reverse ? slice(y, axis, -1, std::numeric_limits<std::int64_t>::min(), -1) : y;
  };
  Var factors = oriented(x);
  if (exclusive) factors = slice(concat({filled(1, x.dtype(), shape_with(x, axis, {1})), factors}, axis), axis, 0, -1);
  return oriented(products_within_runs(factors, zeros_like(x), axis));
}

Results import_running_product(OnnxNode& node) {
  const Var& x = node[0];
  const bool exclusive = node.flag("exclusive"), reverse = node.flag("reverse");
  return along_axis_input(node[1], x.rank(), [&](int axis) { return running_product(x, axis, exclusive, reverse); });
}

Results import_top_k(OnnxNode& node) {
  const Var k = node.opset() < 10 ? Var(to_tensor({node.integer("k")})) : node[1];
  node.ignore("sorted");  // Sorted results will do where any order would.
  const Attrs attrs = {{"axis", node.integer("axis", -1)}, {"largest", node.flag("largest", true)}};
  return builtin<"TopK">().apply_all(Vars{node[0], k}, attrs, 2);
}

}  // namespace

Rules reduction_rules() {
  constexpr std::string_view kEmpty = "A reduced axis whose size is named may not be empty";
  return {
      {"ReduceSum", {1, 2}, import_reduction<"ReduceSum">},
      {"ReduceMean", {1, 2}, import_reduction<"ReduceMean">},
      {"ReduceProd", {1, 2}, import_reduction<"ReduceProd">},
      {"ReduceMax", {1, 2}, import_extreme<"ReduceMax", true>, kEmpty},
      {"ReduceMin", {1, 2}, import_extreme<"ReduceMin", false>, kEmpty},
      {"ReduceL1", {1, 2}, [](OnnxNode& n) -> Results { return reduced_by<"ReduceSum">(n, abs(n[0])); }},
      {"ReduceL2", {1, 2}, import_real_reduction<"ReduceL2">},
      {"ReduceSumSquare", {1, 2}, [](OnnxNode& n) -> Results { return reduced_by<"ReduceSum">(n, square(n[0])); }},
      {"ReduceLogSum", {1, 2}, import_log_sum},
      {"ReduceLogSumExp", {1, 2}, import_real_reduction<"ReduceLogSumExp">},
      {"CumProd", {2}, import_running_product, "Integers need an axis of fixed size"},
      {"TopK", {1, 2}, import_top_k},
  };
}

}  // namespace spool::detail::onnx
