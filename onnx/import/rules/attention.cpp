// Attention and rotary position embeddings. Both work on [batch, heads, sequence, head size].
#include <spool/ops.hpp>

#include "import/rule.hpp"

namespace spool::detail::onnx {
namespace {

constexpr double kMaskedScore = -std::numeric_limits<double>::infinity();

// An input of rank 3 has its heads side by side, and the attribute `count` says how many.
Var split_heads(OnnxNode& node, std::size_t i, std::string_view count) {
  const Var& x = node[i];
  node.ignore(count);
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("input {} has shape {}, but must have rank 3 or 4", i, dims(x));
  const std::int64_t heads = node.integer(count);
  if (heads < 1) fail("{} is {}, but must be at least 1", count, heads);
  return swap_axes(reshape(x, {shape_of(x, 0, 2), heads, extent(x, 2) / heads}), 1, 2);
}

Var heads_as_given(const OnnxNode& node, const Var& y) {
  if (node[0].rank() == 4) return y;
  return reshape(swap_axes(y, 1, 2), {extent(y, 0), extent(y, 2), extent(y, 1) * extent(y, 3)});
}

// Each head of keys or values serves a run of neighbouring query heads.
Var repeated_for_queries(const Var& x, const Var& queries) {
  if (dims(x)[1] == dims(queries)[1]) return x;
  const Var repeated = expand(unsqueeze(x, {2}), {extent(queries, 1) / extent(x, 1), 1, 1});
  return reshape(repeated, shape_with(x, 1, extent(queries, 1)));
}

// Which keys each query sees, and what is added to their scores.
class AttentionMask {
 public:
  AttentionMask(OnnxNode& node, const Var& scores) {
    if (node.has_input(4) != node.has_input(5)) fail("past_key and past_value must be given together");
    if (node.has_input(4) && node.has_input(6)) fail("nonpad_kv_seqlen cannot be combined with past_key");
    const Var key = positions(scores, 3), lengths = node.has_input(6) ? unsqueeze(node[6], {1, 2, 3}) : Var();
    // The queries follow the keys that are already in the cache.
    Var query = positions(scores, 2);
    if (node.has_input(4)) query += extent(node[4], 2);
    if (lengths.defined()) query += lengths - extent(scores, 2);

    const std::int64_t left = window(node, "left_window_size"), right = window(node, "right_window_size");
    if (node.flag("is_causal")) require(key <= query);
    if (left >= 0) require(query - key <= left);
    if (right >= 0) require(key - query <= right);
    if (lengths.defined()) require(key < lengths);
    if (node.has_input(3)) {
      const Var mask = padded(node, scores);
      if (mask.dtype() == boolean) {
        require(mask);
      } else {
        bias_ = mask;
      }
    }
    // Without these masks every query sees at least the first key, so no row is fully masked.
    if (left < 0 && !lengths.defined() && !node.has_input(3)) return;
    Var seen = bias_.defined() ? bias_ != kMaskedScore : visible_;
    if (bias_.defined() && visible_.defined()) seen = seen && visible_;
    sees_nothing_ = sum(cast(seen, int32), -1, true) == 0;
  }

  Var applied(const Var& scores) const { return masked(scores, visible_, bias_); }

  /// The softmax. A row that sees no key is left unmasked, so that neither it nor its gradient is NaN.
  Var weights(const Var& scores) const {
    if (!sees_nothing_.defined()) return softmax(applied(scores));
    return softmax(masked(scores, visible_.defined() ? visible_ || sees_nothing_ : Var(),
                          bias_.defined() ? cleared(bias_) : Var()));
  }

  /// `rows`, but with zeros for each query that sees no key.
  Var cleared(const Var& rows) const { return sees_nothing_.defined() ? where(sees_nothing_, 0, rows) : rows; }

 private:
  static std::int64_t window(OnnxNode& node, std::string_view name) {
    const std::int64_t size = node.opset() < 25 ? -1 : node.integer(name, -1);
    if (size < -1) fail("{} is {}, but must be at least -1", name, size);
    return size;
  }

  // From opset 24, a mask that is too short hides the remaining keys.
  static Var padded(const OnnxNode& node, const Var& scores) {
    const Var& mask = node[3];
    if (mask.rank() == 0) return unsqueeze(mask, {0});
    if (node.opset() < 24 || dims(mask).back() == dims(scores).back()) return mask;
    const Sizes amounts = {0, max(extent(scores, -1) - extent(mask, -1), 0)};
    const Var hidden = full({}, mask.dtype() == boolean ? 0 : kMaskedScore, mask.dtype());
    return op<"Pad">({mask, amounts.vector(), hidden, to_tensor({-1})});
  }

  static Var masked(Var scores, const Var& visible, const Var& bias) {
    if (bias.defined()) scores = scores + bias;
    return visible.defined() ? where(visible, scores, kMaskedScore) : scores;
  }

  void require(const Var& condition) { visible_ = visible_.defined() ? visible_ && condition : condition; }

  /// Each is not defined() if it would have no effect.
  Var visible_, bias_, sees_nothing_;
};

Results lower_attention(OnnxNode& node) {
  node.ignore("softmax_precision");
  const Var queries = split_heads(node, 0, "q_num_heads");
  const auto after_past = [&](std::size_t i, std::size_t past) {
    const Var present = split_heads(node, i, "kv_num_heads");
    return node.has_input(past) ? concat({node[past], present}, 2) : present;
  };
  const Var keys = after_past(1, 4), values = after_past(2, 5);
  const Var scale = node.has("scale") ? Var(full({}, node.number("scale"), queries.dtype()))
                                      : reciprocal(sqrt(cast(extent(queries, 3), queries.dtype())));
  const Var scores = matmul(queries * scale, matrix_transpose(repeated_for_queries(keys, queries)));
  const double cap = node.number("softcap", 0);
  const Var capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const AttentionMask mask(node, capped);
  const Var weights = mask.weights(capped);
  const Var y = mask.cleared(matmul(weights, repeated_for_queries(values, queries)));

  const Vars stages = {scores, capped, mask.applied(capped), mask.cleared(weights)};
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) fail("qk_matmul_output_mode {} is not supported", shown);
  return Vars{heads_as_given(node, y), keys, values, stages[shown]};
}

Results lower_rotary_embedding(OnnxNode& node) {
  const Var x = split_heads(node, 0, "num_heads");
  const Dim size = dims(x)[3];
  if (!is_known(size)) fail("the size of a head must be fixed");
  const std::int64_t asked = node.integer("rotary_embedding_dim", 0), rotated = asked == 0 ? size : asked;
  if (rotated < 0 || rotated > size || rotated % 2 != 0)
    fail("cannot rotate {} of a head's {} elements in pairs", rotated, size);
  const auto table = [&](std::size_t i) {
    const Var rows = node.has_input(3) ? gather(node.literal(i), node[3]) : node.literal(i);
    if (rows.rank() != 3 || !may_equal(dims(rows)[2], rotated / 2))
      fail("input {} has shape {}, which does not fit {} rotated elements", i, dims(node[i]), rotated);
    return unsqueeze(rows, {1});
  };
  const Var cosines = table(1), sines = table(2);
  const bool interleaved = node.flag("interleaved");
  const Var a = interleaved ? slice(x, 3, 0, rotated, 2) : slice(x, 3, 0, rotated / 2);
  const Var b = interleaved ? slice(x, 3, 1, rotated, 2) : slice(x, 3, rotated / 2, rotated);
  const Var pairs = stack({cosines * a - sines * b, sines * a + cosines * b}, interleaved ? 4 : 3);
  const Var y = reshape(pairs, shape_with(x, 3, {rotated}));
  return heads_as_given(node, rotated == size ? y : concat({y, slice(x, 3, rotated, size)}, 3));
}

}  // namespace

Rules attention_rules() {
  return {
      {"Attention", {3, 7}, lower_attention},
      {"RotaryEmbedding", {3, 4}, lower_rotary_embedding, "The size of a head must be fixed"},
  };
}

}  // namespace spool::detail::onnx
