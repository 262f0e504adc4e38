// Reductions, running totals, sorting and products.
#include <spool/control.hpp>

#include "export/rule.hpp"

namespace spool::detail::exporting {
namespace {

// ONNX Runtime sums float32 in float32, and past this many terms its error grows beyond spool's.
constexpr Dim kMaxSingleSumLength = 1 << 14;

// The axes of a reduction, to apply to its input or to anything of that shape.
class Reduction {
 public:
  explicit Reduction(const Export& node) : node_(node), axes_(node.list(1, "axes")), keeps_(node.flag("keepdims")) {
    if (!axes_.defined() || dims(axes_)[0] == 0)
      axes_ = to_tensor(axis_range(0, node.flag("noop_with_empty_axes") ? 0 : node.rank()));
    axes_ = where(axes_ < 0, axes_ + node.rank(), axes_);
  }

  /// Counted from the front.
  const Var& axes() const { return axes_; }

  /// The ONNX operator, as it is.
  Var plain(std::string_view op, const Var& x, bool keeps) const {
    if (dims(axes_)[0] == 0) return x;
    const OpDef& alike = builtin<"ReduceSum">();
    const Vars inputs = {x, axes_};
    const Attrs attrs{{"keepdims", keeps}};
    return node_.emit(op, inputs, alike.infer({alike, inputs, attrs})[0], attrs);
  }
  Var plain(std::string_view op, const Var& x) const { return plain(op, x, keeps_); }

  /// The spool operator.
  template <Name Op>
  Var exact(const Var& x) const {
    return op<Op>({x, axes_}, {{"keepdims", keeps_}, {"noop_with_empty_axes", true}});
  }

  /// The largest element where that is finite, and else `fallback`, with the axes kept.
  Var peak(const Var& x, double fallback) const {
    const Var largest = plain("ReduceMax", x, true);
    return where(abs(largest) < kInfinity, largest, fallback);
  }
  /// A value that has kept the axes, in the shape of the result.
  Var dropped(const Var& x) const { return keeps_ || dims(axes_)[0] == 0 ? x : op<"Squeeze">({x, axes_}); }

  /// The number of elements that go into each result, if it is fixed.
  std::optional<Dim> count() const {
    if (!is_constant(axes_)) return {};
    Shape sizes;
    for (const std::int64_t axis : tensor_of(axes_).to_vector<std::int64_t>()) sizes.push_back(node_.shape()[axis]);
    return is_known(sizes) ? std::optional(product(sizes)) : std::nullopt;
  }

 private:
  const Export& node_;
  Var axes_;
  bool keeps_;
};

// ONNX Runtime sums integers in float64 and saturates. Pieces of 16 bits stay exact, and wrap when they are joined.
Var integer_sum(const Reduction& over, const Var& x) {
  constexpr std::int64_t kPiece = 1 << 16;
  Var rest = cast(x, int64), total;
  std::int64_t scale = 1;
  for (std::size_t left = size_of(x.dtype()) / 2; left-- > 0;) {
    const Var higher = left == 0 ? Var() : rest / kPiece;
    const Var piece = over.plain("ReduceSum", left == 0 ? rest : rest - higher * kPiece);
    total = total.defined() ? total + piece * scale : piece;
    rest = higher;
    if (left > 0) scale *= kPiece;
  }
  return cast(total, x.dtype());
}

Outputs export_sum(const Export& node) {
  const Reduction over(node);
  const Var& x = node[0];
  if (!is_float(x.dtype())) return integer_sum(over, x);
  const auto total = [&](const Var& terms) { return over.plain("ReduceSum", terms); };
  return over.count().value_or(0) > kMaxSingleSumLength ? cast(total(cast(x, float64)), x.dtype()) : total(x);
}

// The product along an axis, which is kept. A factor of 1 is appended, because ONNX Runtime cannot scan an empty axis.
Var product_along(const Var& x, int axis) {
  const Var factors = move_axis(x, axis, 0), one = filled(1, x.dtype(), shape_of(factors, 1));
  const auto step = [](const Vars& values) { return Vars{values[0] * values[1]}; };
  return unsqueeze(scan(step, {one}, {concat({factors, unsqueeze(one, {0})})}).state[0], {axis});
}

// ONNX Runtime multiplies integers in float64 too, so their product is exported as a loop for each axis.
Outputs export_product(const Export& node) {
  const Reduction over(node);
  if (is_float(node.dtype())) return over.plain("ReduceProd", node[0]);
  Var x = node[0];
  if (is_constant(over.axes())) {
    for (const std::int64_t axis : tensor_of(over.axes()).to_vector<std::int64_t>())
      x = product_along(x, static_cast<int>(axis));
    return over.dropped(x);
  }
  // The axes are known only at run time. So each axis gets its product appended, and a slice keeps either the product
  // or the original elements.
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Var reduced = sum(cast(over.axes() == axis, int64), {}, true), size = extent(x, axis);
    x = slice(concat({x, product_along(x, axis)}, axis), axis, reduced * size, size + reduced);
  }
  return over.dropped(x);
}

// ONNX leaves the mean of nothing undefined.
Outputs export_mean(const Export& node) {
  const Reduction over(node);
  const Dim count = over.count().value_or(0);
  if (!is_float(node.dtype()) || count == 0 || count > kMaxSingleSumLength) return lowered(node);
  return over.plain("ReduceMean", node[0]);
}

Outputs export_extreme(const Export& node) {
  const Reduction over(node);
  const Var& x = node[0];
  if (x.dtype() == boolean) return cast(over.plain(node.op.name, cast(x, int32)), boolean);
  const Var extreme = over.plain(node.op.name, x);
  return is_float(x.dtype()) ? where(over.exact<"ReduceMax">(is_nan(x)), kNaN, extreme) : extreme;
}

Outputs export_norm(const Export& node) {
  const Reduction over(node);
  const Var peak = over.peak(abs(node[0]), 1);
  const Var scale = where(peak == 0, 1, peak);
  return sqrt(over.exact<"ReduceSum">(square(node[0] / scale))) * over.dropped(scale);
}

Outputs export_logsumexp(const Export& node) {
  const Reduction over(node);
  const Var peak = over.peak(node[0], 0);
  return log(over.exact<"ReduceSum">(exp(node[0] - peak))) + over.dropped(peak);
}

Outputs export_arg_extreme(const Export& node) {
  const int axis = static_cast<int>(node.axis());
  const bool keeps = node.flag("keepdims");
  const Var index = mapped(node)[0];
  if (!is_float(node.dtype())) return index;
  const Var nans = cast(is_nan(node[0]), int32);
  return where(reduce_max(nans, axis, keeps) > 0, argmax(nans, axis, keeps), index);
}

// TopK is stable, but does not define the order of NaN. So NaN is sorted as infinity, and a second stable sort moves it
// past the real infinities.
Outputs export_argsort(const Export& node) {
  const int axis = static_cast<int>(node.axis());
  const auto order_of = [&](const Var& keys) {
    return node.builder.emit("TopK", Vars{keys, extent(keys, axis)}, {{keys.dtype(), dims(keys)}, node.results[0]},
                             {{"axis", axis}, {"largest", node.flag("descending")}})[1];
  };
  if (!is_float(node.dtype())) return order_of(node[0]);
  const Var nans = is_nan(node[0]);
  const Var order = order_of(where(nans, kInfinity, node[0]));
  return gather_elements(order, order_of(gather_elements(cast(nans, int32), order, axis)), axis);
}

// The scan gets one dummy step, because ONNX Runtime cannot scan an empty axis.
Outputs export_recurrence(const Export& node) {
  const double initial = node.number("initial");
  const auto step = [&](const Vars& values) -> Vars {
    const Var &y = values[0], &a = values[1], &b = values[2];
    return {(initial == 0 ? chain_mul(y, a) : y * a) + b, y};
  };
  const bool reverse = node.flag("reverse");
  const Var a = move_axis(node[0], node.axis(), 0), b = move_axis(node[1], node.axis(), 0);
  const Var start = filled(initial, node.dtype(), shape_of(a, 1));
  const auto longer = [&](const Var& x) {
    return reverse ? concat({unsqueeze(start, {0}), x}) : concat({x, unsqueeze(start, {0})});
  };
  const Var all = scan(step, {start}, {longer(a), longer(b)}, {.reverse = reverse}).stacked[0];
  return move_axis(reverse ? slice(all, 0, 1, INT64_MAX) : slice(all, 0, 0, -1), 0, node.axis());
}

}  // namespace

Rules reduction_rules() {
  return {
      {"ArgMax", export_arg_extreme},
      {"ArgMin", export_arg_extreme},
      {"ArgSort", export_argsort},
      {"BlockEigenvalues", lowered},
      {"BlockEigenvaluesGradient", lowered},
      {"BlockSylvester", lowered},
      {"EigenBlocks", lowered},
      {"Einsum", lowered},
      {"NormAtZero", lowered},
      {"NormAtZeroGradient", lowered},
      {"Recurrence", export_recurrence},
      {"ReduceL2", export_norm},
      {"ReduceLogSumExp", export_logsumexp},
      {"ReduceMax", export_extreme},
      {"ReduceMean", export_mean},
      {"ReduceMin", export_extreme},
      {"ReduceProd", export_product},
      {"ReduceSum", export_sum},
      {"TopK", lowered},
  };
}

}  // namespace spool::detail::exporting
