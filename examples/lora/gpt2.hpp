// GPT-2 on the weights that Hugging Face publishes, as one graph to train and one to decode with.
#pragma once

#include <spool/spool.hpp>

class Gpt2 {
 public:
  using Var = spool::Var;
  using Vars = spool::Vars;

  explicit Gpt2(const std::filesystem::path& weights) {
    for (auto& [name, value] : spool::load_tensors(weights))
      if (!name.ends_with(".attn.bias")) weights_[name] = spool::parameter(std::exchange(value, {}), name);
    heads_ = weight("wte.weight").shape()[1] / kHeadWidth;
    while (weights_.contains(kPrefix + block_name(blocks_) + "ln_1.weight")) ++blocks_;
  }

  /// From tokens [batch, tokens] to their logits.
  spool::Graph training_graph() const {
    const auto whole = [&](const Var& tokens) { return head(states(tokens, arange(shape_of(tokens)[1]), {})); };
    return spool::trace(whole, {{"tokens", spool::int64, {"batch", "tokens"}}}, {"logits"});
  }

  /// From one token and its position, to the next token's logits. The KV cache is parameters of this graph, which a
  /// plan updates in place. It has room for `capacity` tokens.
  spool::Graph decoding_graph(std::int64_t capacity) const {
    Vars cache;
    while (std::ssize(cache) < 2 * std::int64_t{blocks_})
      cache.push_back(spool::parameter(spool::zeros({1, heads_, capacity, kHeadWidth})));
    const auto step = [&](const Var& token, const Var& position) {
      return head(states(reshape(token, {1, 1}), reshape(position, {1}), cache)[{0, 0}]);
    };
    return spool::trace(step, {{"token", spool::int64, {}}, {"position", spool::int64, {}}});
  }

 private:
  static constexpr std::int64_t kHeadWidth = 64;
  static constexpr const char* kPrefix = "transformer.";

  static std::string block_name(int block) { return "h." + std::to_string(block) + "."; }

  const Var& weight(const std::string& name) const {
    if (!weights_.contains(kPrefix + name)) throw spool::Error("the model has no weight " + (kPrefix + name));
    return weights_.at(kPrefix + name);
  }
  Var linear(const Var& x, const std::string& name) const {
    return matmul(x, weight(name + ".weight")) + weight(name + ".bias");
  }
  Var normalized(const Var& x, const std::string& name) const {
    return layer_norm(x, weight(name + ".weight"), weight(name + ".bias"));
  }
  Var head(const Var& x) const { return matmul(x, transpose(weight("wte.weight"))); }

  // A cache that is not empty gains the keys and values of one token, and is read in place of those.
  Var states(const Var& tokens, const Var& positions, const Vars& cache) const {
    const Var visible = unsqueeze(positions, {1}) >= (cache.empty() ? positions : spool::arange(cache[0].size(2)));
    Var x = gather(weight("wte.weight"), tokens) + gather(weight("wpe.weight"), positions);
    for (int block = 0; block < blocks_; ++block) {
      const std::string name = block_name(block);
      Vars qkv = split(linear(normalized(x, name + "ln_1"), name + "attn.c_attn"), 3, -1);
      for (Var& part : qkv) part = swap_axes(reshape(part, {shape_of(tokens), heads_, kHeadWidth}), 1, 2);
      for (int i = 0; i < 2 && !cache.empty(); ++i) {
        const Var& stored = cache[2 * block + i];
        qkv[1 + i] = scatter(stored, expand(positions, shape_of(qkv[1 + i])), qkv[1 + i], 2);
        stored.assign(qkv[1 + i]);
      }
      const Var scores = where(visible, matmul(qkv[0], swap_axes(qkv[1], 2, 3)) / std::sqrt(kHeadWidth), -1e30);
      x += linear(reshape(swap_axes(matmul(softmax(scores), qkv[2]), 1, 2), shape_of(x)), name + "attn.c_proj");

      // GPT-2 was trained with this approximation of GELU.
      const Var h = linear(normalized(x, name + "ln_2"), name + "mlp.c_fc");
      x += linear(0.5 * h * (1 + tanh(0.7978845608 * (h + 0.044715 * h * square(h)))), name + "mlp.c_proj");
    }
    return normalized(x, "ln_f");
  }

  std::map<std::string, Var> weights_;
  std::int64_t heads_ = 0;
  int blocks_ = 0;
};
