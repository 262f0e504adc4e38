#include <cmath>
#include <limits>
#include <spool/layers.hpp>
#include <spool/ops.hpp>

#include "layers/checks.hpp"
#include "tensor/elements.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr std::string_view kKind = "MultiHeadAttention";

Linear projection(const Module& part, std::int64_t width, const AttentionOptions& options) {
  return {part, width, width, {.bias = options.bias, .initializer = init::glorot_uniform()}};
}

// -∞ wherever the key comes after the query. Adding it is the form that the compiler fuses.
Var future_penalty(const Var& scores, Device device) {
  const Tensor penalty = full({}, -std::numeric_limits<double>::infinity(), scores.dtype()).to(device);
  return triu(expand(penalty, shape_of(scores, 2)), 1);
}

// Masked scores are set to this and not to -∞, so that a fully masked row gives no NaN.
double lowest(DType dtype) {
  return detail::by_float_type<double>(dtype, std::numeric_limits<float>::lowest(),
                                       std::numeric_limits<double>::lowest());
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(const Module& part, std::int64_t width, std::int64_t heads,
                                       const AttentionOptions& options)
    : part_(part),
      width_(LayerChecks{kKind, part}.positive("the width", width)),
      heads_(LayerChecks{kKind, part}.positive("heads", heads)),
      causal_(options.causal),
      query_(projection(part / "query", width, options)),
      key_(projection(part / "key", width, options)),
      value_(projection(part / "value", width, options)),
      output_(projection(part / "output", width, options)),
      dropout_(part / "dropout", options.dropout) {
  LayerChecks{kKind, part}.require(width % heads == 0, "a width of {} does not divide into {} heads", width, heads);
}

Var MultiHeadAttention::operator()(const Var& x, const Var& memory, const Var& mask) const {
  const LayerChecks check{kKind, part_};
  check.sequences(x);
  check.sequences(memory);
  const std::int64_t depth = width_ / heads_;
  const auto by_head = [&](const Var& y) { return swap_axes(reshape(y, {shape_of(y, 0, 2), heads_, depth}), 1, 2); };

  // A graph lists parameters as they are first read, so each is read in a statement of its own.
  const Var queries = by_head(query_(x));
  const Var keys = by_head(key_(memory));
  Var scores = matmul(queries, swap_axes(keys, 2, 3)) * (1 / std::sqrt(depth));
  if (mask.defined()) {
    check.require(mask.dtype() == boolean, "the mask must be bool, but is {}", mask.dtype());
    const std::optional<Shape> shape = broadcast(dims(mask), dims(scores));
    check.require(shape && may_equal(*shape, dims(scores)),
                  "a mask of {} does not broadcast to [batch, heads, queries, keys], which is {}", dims(mask),
                  dims(scores));
    scores = where(mask, scores, lowest(scores.dtype()));
  }
  if (causal_) scores += future_penalty(scores, part_.device());
  Var weights = softmax(scores);
  if (mask.defined()) weights = where(mask, weights, 0);
  weights = dropout_(weights);

  const Var attended = swap_axes(matmul(weights, by_head(value_(memory))), 1, 2);
  return output_(reshape(attended, {shape_of(attended, 0, 2), width_}));
}

}  // namespace spool
