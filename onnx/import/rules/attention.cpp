// Attention and rotary position embeddings. Both work on [batch, heads, sequence, head size].
#include <spool/ops.hpp>

#include "import/rule.hpp"

namespace spool::detail::onnx {
namespace {

constexpr double kMaskedScore = -std::numeric_limits<double>::infinity();

// An input of rank 3 has its heads side by side, and the attribute `count` says how many.
Var heads_apart(OnnxNode& node, std::size_t i, std::string_view count) {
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

Var with_attention_mask(const OnnxNode& node, const Var& scores) {
  Var mask = node[3];
  const bool selects = mask.dtype() == boolean;
  if (node.opset() >= 24 && mask.rank() > 0 && dims(mask).back() != dims(scores).back()) {
    const Sizes amounts = {0, max(extent(scores, -1) - extent(mask, -1), 0)};
    mask = op<"Pad">({mask, amounts.vector(), full({}, selects ? 0 : kMaskedScore, mask.dtype()), to_tensor({-1})});
  }
  return selects ? where(mask, scores, kMaskedScore) : scores + mask;
}

Var masked_scores(OnnxNode& node, Var scores) {
  if (node.has_input(3)) scores = with_attention_mask(node, scores);
  if (node.flag("is_causal")) {
    const Var query = positions(scores, 2);
    const Var last_seen = node.has_input(4) ? query + extent(node[4], 2) : query;
    scores = where(positions(scores, 3) <= last_seen, scores, kMaskedScore);
  }
  if (node.has_input(6)) scores = where(positions(scores, 3) < unsqueeze(node[6], {1, 2, 3}), scores, kMaskedScore);
  return scores;
}

Results lower_attention(OnnxNode& node) {
  node.ignore("softmax_precision");
  const Var queries = heads_apart(node, 0, "q_num_heads");
  const auto after_past = [&](std::size_t i, std::size_t past) {
    const Var present = heads_apart(node, i, "kv_num_heads");
    return node.has_input(past) ? concat({node[past], present}, 2) : present;
  };
  const Var keys = after_past(1, 4), values = after_past(2, 5);
  const Var scale = node.has("scale") ? Var(full({}, node.number("scale"), queries.dtype()))
                                      : reciprocal(sqrt(cast(extent(queries, 3), queries.dtype())));
  // The cap follows the masks, and so would bring back what they exclude.
  const double cap = node.number("softcap", 0);
  if (cap > 0 && (node.flag("is_causal") || node.has_input(6) || (node.has_input(3) && node[3].dtype() == boolean)))
    fail("softcap is supported only with no mask, or with a mask of floats");

  Vars stages = {matmul(queries * scale, matrix_transpose(repeated_for_queries(keys, queries)))};
  stages.push_back(masked_scores(node, stages.back()));
  stages.push_back(cap > 0 ? tanh(stages.back() / cap) * cap : stages.back());
  stages.push_back(softmax(stages.back()));
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) fail("qk_matmul_output_mode {} is not supported", shown);
  const Var y = matmul(stages.back(), repeated_for_queries(values, queries));
  return Vars{heads_as_given(node, y), keys, values, stages[shown]};
}

Results lower_rotary_embedding(OnnxNode& node) {
  const Var x = heads_apart(node, 0, "num_heads");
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
      {"Attention", {3, 7}, lower_attention, "`softcap` only with no mask, or with a mask of floats"},
      {"RotaryEmbedding", {3, 4}, lower_rotary_embedding, "The size of a head must be fixed"},
  };
}

}  // namespace spool::detail::onnx
