// Attention, and logits with their loss, as steps over bands of rows.
#include <random>

#include "agreement.hpp"

namespace spool::test {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

Var causal_mask(std::int64_t queries, std::int64_t keys) { return unsqueeze(arange(queries), {1}) >= arange(keys); }

// One of the ways in which libraries and exporters write attention.
struct RandomAttention {
  explicit RandomAttention(unsigned seed) {
    std::mt19937 random(seed);
    const auto among = [&](const Shape& choices) { return choices[random() % choices.size()]; };
    const bool is_long = seed % 8 == 0;
    queries = is_long ? 731 : among({37, 64, 205});
    keys = is_long ? 733 : among({queries, 53, 341});
    batch = is_long ? 1 : 2;
    heads = is_long ? 2 : queries < 100 ? 6 : 2;
    key_heads = among({heads, heads, 1});
    scaling = among({0, 1, 2});
    masking = among({0, 1, 2, 3, 4});
    extra = among({0, 0, 1, 2, 3, 4});
  }

  Vars arguments(DType dtype) const {
    return {noise(1, {batch, queries, heads, 5}, dtype), noise(2, {batch, keys, key_heads, 5}, dtype),
            noise(3, {batch, keys, key_heads, 7}, dtype), noise(4, {heads, 1, keys}, dtype)};
  }

  Var operator()(const Vars& given) const {
    const Var q = swap_axes(given[0], 1, 2), k = transpose(given[1], {0, 2, 3, 1}), &bias = given[3];
    Var scores = scaling == 0 ? matmul(q * 0.6, k * 0.6) : scaling == 1 ? matmul(q, k) / 3 : 2 * tanh(matmul(q, k) / 4);
    const Var visible = causal_mask(queries, keys);
    if (masking == 1) scores = where(visible, scores, kMasked);
    if (masking == 2) scores = scores + where(visible, zeros_like(bias[{0, 0, 0}]), -1e4);
    if (masking == 3) scores = scores + bias;
    if (masking == 4) scores = scores + bias * cast(visible, bias.dtype());
    Var weights = softmax(scores), loss = sum(bias);
    if (extra == 1) weights = where(weights != weights, 0, weights);
    if (extra == 2)
      weights = weights * cast(random_uniform(5, weights.shape(), weights.dtype()) > 0.2, weights.dtype());
    if (extra == 3) loss += sum(square(mean(weights, Axes{2})));
    if (extra == 4) loss += sum(sin(matmul(swap_axes(weights, 2, 3), q)));
    return loss + sum(sin(matmul(weights, swap_axes(given[2], 1, 2))));
  }

  std::int64_t batch, heads, key_heads, queries, keys, scaling, masking, extra;
};

std::size_t attention_workspace(std::int64_t tokens) {
  const auto loss = [&](const Var& q, const Var& k, const Var& v) {
    const Var scores = where(causal_mask(tokens, tokens), matmul(q, swap_axes(k, 1, 2)) / 8, kMasked);
    return sum(square(matmul(softmax(scores), v)));
  };
  const Port port{"", float32, {4, tokens, 64}};
  std::vector<Port> ports(3, port);
  for (std::size_t i = 0; i < 3; ++i) ports[i].name = std::string(1, "qkv"[i]);
  return compile(trace(with_gradient(loss, 3), ports)).workspace_bytes();
}

}  // namespace

TEST_CASE("attention and its gradients run in bands, however they are written") {
  for (unsigned seed = 0; seed < 48; ++seed) {
    INFO("seed ", seed);
    set_threads(seed % 3 == 0 ? 2 : 1);
    const RandomAttention attention(seed);
    const DType dtype = seed % 5 == 0 ? float64 : float32;
    const double tolerance = dtype == float32 ? 3e-5 : 1e-11;
    CHECK(occurrences(check_plan(attention, attention.arguments(dtype), tolerance), "Attention") == 1);
    const std::string steps = check_plan(with_gradient(attention, 4), attention.arguments(dtype), tolerance);
    CHECK(occurrences(steps, "AttentionGradient") >= 1);
  }
  set_threads(1);
}

TEST_CASE("attention takes a mask that is broadcast along any axes") {
  const auto attend = [](const Vars& v) { return matmul(softmax(matmul(v[0], v[1]) / 1.7 + v[3]), v[2]); };
  for (const Shape& mask : {Shape{2, 1, 1, 43}, Shape{2, 1, 101, 43}, Shape{3, 1, 43}, Shape{43}, Shape{101, 1}}) {
    const Vars arguments = {noise(1, {2, 3, 101, 5}), noise(2, {2, 3, 5, 43}), noise(3, {3, 43, 7}), noise(4, mask)};
    CHECK(occurrences(check_plan(attend, arguments), "MatMul") == 0);
    check_plan(with_gradient([&](const Vars& v) { return sum(sin(attend(v))); }, 4), arguments);
  }
}

TEST_CASE("second derivatives of attention, and of two layers of it, agree with the tape") {
  const auto layer = [](const Var& x) { return matmul(softmax(matmul(x, swap_axes(x, 1, 2)) / 4), x); };
  const Function loss = [&](const Var& x) { return sum(sin(layer(x + layer(x)))); };
  const Var x = noise(1, {3, 301, 4});
  check_plan(with_gradient(loss, 1), {x});
  check_plan(grad([&](const Var& y) { return sum(square(grad(loss)(y))); }), {x});
  check_plan([&](const Var& y) { return jvp(grad(loss), {y}, {cos(y)}).tangents; }, {x});
}

TEST_CASE("the memory of attention's gradient is linear in the number of tokens") {
  CHECK(attention_workspace(4096) <= 4.2 * attention_workspace(1024));
  CHECK(attention_workspace(4096) < 4096 * 4096 * sizeof(float) / 2);
}

TEST_CASE("logits and their loss run in bands, which report a bad label") {
  constexpr std::int64_t kWords = 33001;
  const Var labels = where(arange(262) / 7 * 7 == arange(262), -100, arange(262) * 125);
  const Vars arguments = {noise(1, {2, 131, 3}, float32), noise(2, {kWords, 3}, float32), noise(3, {kWords}, float32),
                          reshape(labels, {2, 131})};
  const auto loss = [](const Var& x, const Var& table, const Var& bias, const Var& target) {
    return cross_entropy(matmul(x, transpose(table)) + bias, target, {.axis = -1});
  };
  CHECK(occurrences(check_plan(with_gradient(loss, 3), arguments, 2e-5), "LogitsLossGradient") == 1);
  CHECK_THROWS_WITH_AS(compile(loss)(Vars{arguments[0], arguments[1], arguments[2], arguments[3] + 400}),
                       doctest::Contains("label"), Error);
}

}  // namespace spool::test
