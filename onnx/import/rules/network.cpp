// Products, softmaxes and losses.
#include <spool/ops.hpp>

#include "import/rule.hpp"

namespace spool::detail::onnx {
namespace {

Results lower_gemm(OnnxNode& node) {
  const auto factor = [&](std::size_t i, std::string_view transposed) {
    const Var& x = node[i];
    const bool any_rank = i == 0 && node.opset() >= 29;
    if (any_rank ? x.rank() == 0 : x.rank() != 2)
      fail("input {} has shape {}, but must {}", i, dims(x), any_rank ? "have an axis" : "be a matrix");
    if (!node.flag(transposed) || x.rank() == 1) return x;
    return x.rank() == 2 ? transpose(x) : matrix_transpose(x);
  };
  const auto times = [](double scale, const Var& x) { return scale == 1 ? x : x * scale; };
  const Var a = factor(0, "transA"), b = factor(1, "transB");
  const Var y = times(node.number("alpha", 1), matmul(a, b));
  const double beta = node.number("beta", 1);
  return node.has_input(2) && beta != 0 ? y + times(beta, node[2]) : y;
}

Var first_largest(const Operand& scores, int axis) {
  const Var x = var_of(scores);
  return cast(positions(x, axis) == argmax(x, axis, true), x.dtype());
}

// Before opset 13, all the axes from `axis` on count as one.
template <Var (*Normalize)(const Operand&, int)>
Results lower_softmax_family(OnnxNode& node) {
  const Var& x = node[0];
  const bool flattens = node.opset() < 13;
  const int axis = static_cast<int>(OnnxNode::resolve(node.integer("axis", flattens ? 1 : -1), x.rank()));
  if (axis == x.rank() - 1) return Normalize(x, -1);
  return flattens ? reshape_like(Normalize(flatten(x, axis), -1), x) : Normalize(x, axis);
}

Results lower_likelihood_loss(OnnxNode& node) {
  const std::string reduction = node.text("reduction", "mean");
  if (reduction != "mean" && reduction != "sum" && reduction != "none")
    fail("the reduction \"{}\" is not supported", reduction);
  const Var& x = node[0];
  if (x.rank() < 2 || !may_equal(concatenated({dims(x)[0]}, part(dims(x), 2, x.rank())), dims(node[1])))
    fail("labels of shape {} do not fit an input of shape {}", dims(node[1]), dims(x));
  Var labels = cast(node[1], int64);
  const Var ignored = node.has("ignore_index") ? labels == node.integer("ignore_index") : Var();
  const auto counted = [&](const Var& values) { return ignored.defined() ? where(ignored, 0, values) : values; };
  labels = counted(labels);
  const Var weights = node.has_input(2) ? gather(node.literal(2), labels) : filled(1, x.dtype(), shape_of(labels));
  const Var losses = counted(-squeeze(gather_elements(x, unsqueeze(labels, {1}), 1), {1}) * weights);
  if (reduction == "none") return losses;
  return reduction == "sum" ? sum(losses) : sum(losses) / sum(counted(weights));
}

Results lower_cross_entropy_loss(OnnxNode& node) {
  Attrs attrs{{"reduction", node.text("reduction", "mean")}};
  if (node.has("ignore_index")) attrs = attrs.with("ignore_index", node.integer("ignore_index"));
  Vars inputs = {node[0], node[1]};
  if (node.has_input(2)) inputs.push_back(node.literal(2));
  return Vars{builtin<"SoftmaxCrossEntropyLoss">()(inputs, attrs),
              node.has_output(1) ? log_softmax(node[0], 1) : Var()};
}

Results lower_einstein_sum(OnnxNode& node) { return einsum(node.text("equation"), node.from(0)); }

}  // namespace

Rules network_rules() {
  return {
      {"Einsum", {1, Arity::kAny}, lower_einstein_sum},
      {"Gemm", {2, 3}, lower_gemm, {}, 7},
      {"Hardmax", {1}, lower_softmax_family<first_largest>, {}, 1},
      {"LogSoftmax", {1}, lower_softmax_family<log_softmax>, {}, 1},
      {"NegativeLogLikelihoodLoss", {2, 3}, lower_likelihood_loss},
      {"Softmax", {1}, lower_softmax_family<softmax>, {}, 1},
      {"SoftmaxCrossEntropyLoss", {2, 3}, lower_cross_entropy_loss},
  };
}

}  // namespace spool::detail::onnx
