// Six losses that span the sizes spool is meant for, from a chain of scalars to a small transformer.
#pragma once

#include <cmath>
#include <numeric>
#include <spool/graph.hpp>
#include <spool/ops.hpp>
#include <spool/transforms.hpp>
#include <string>
#include <vector>

namespace spool::bench {

struct Workload {
  std::string name;
  /// Takes the weights and then the data, and gives a scalar.
  Function loss;
  /// Plain values, not parameters.
  Vars weights;
  Vars data;
};

inline constexpr int kChainLinks = 250;
inline constexpr std::int64_t kHeads = 4;
inline constexpr std::size_t kWeightsPerBlock = 12;

/// Random values that are the same in every run.
class Sampler {
 public:
  explicit Sampler(DType dtype) : dtype_(dtype) {}

  Var normal(const Shape& shape) { return 0.1 * random_normal(++key_, shape, dtype_); }
  Vars normals(const std::vector<Shape>& shapes) {
    Vars values;
    for (const Shape& shape : shapes) values.push_back(normal(shape));
    return values;
  }
  Var labels(std::int64_t count, std::int64_t classes) {
    return cast(classes * random_uniform(++key_, {count}, float64), int64);
  }

 private:
  DType dtype_;
  std::int64_t key_ = 0;
};

/// Four scalar operators for each link.
inline Workload chain(DType dtype, int links = kChainLinks) {
  const auto loss = [links](Var x) {
    for (int link = 0; link < links; ++link) x = x * 0.99 + sin(x) * 0.01;
    return x;
  };
  return {"chain", loss, {full({}, 0.5, dtype)}, {}};
}

inline Workload perceptron(std::string name, DType dtype, const Shape& widths, std::int64_t batch) {
  Sampler sampler(dtype);
  Vars weights;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    weights.push_back(sampler.normal({widths[i - 1], widths[i]}));
    weights.push_back(sampler.normal({widths[i]}));
  }
  const auto loss = [count = weights.size()](const Vars& in) {
    Var x = in[count];
    for (std::size_t i = 0; i < count; i += 2) x = matmul(i == 0 ? x : relu(x), in[i]) + in[i + 1];
    return cross_entropy(x, in.back());
  };
  return {std::move(name), loss, weights, {sampler.normal({batch, widths[0]}), sampler.labels(batch, widths.back())}};
}

inline Workload fusion(DType dtype, std::int64_t n) {
  const auto loss = [n](const Var& x, const Var& row, const Var& z) {
    return sum(max(cube(x), expand(row, {n, n}), z));
  };
  return {"fusion", loss, Sampler(dtype).normals({{n, n}, {n}, {n, n}}), {}};
}

inline Workload cnn(DType dtype, std::int64_t batch, std::int64_t side, std::int64_t narrow, std::int64_t wide) {
  constexpr std::int64_t kClasses = 10;
  const auto loss = [](const Var& first, const Var& second, const Var& head, Var x, const Var& labels) {
    for (const Var& filters : {first, second}) x = max_pool(relu(conv(x, filters, {.pads = {1, 1}})), {2, 2});
    return cross_entropy(matmul(flatten(x), head), labels);
  };
  Sampler sampler(dtype);
  const std::int64_t features = wide * (side / 4) * (side / 4);
  const Vars weights = sampler.normals({{narrow, 1, 3, 3}, {wide, narrow, 3, 3}, {features, kClasses}});
  return {"cnn", loss, weights, {sampler.normal({batch, 1, side, side}), sampler.labels(batch, kClasses)}};
}

/// Causal attention and then a perceptron, each after a layer norm. `x` is [batch · tokens, width], and `w` points
/// at the block's weights.
inline Var transformer_block(Var x, const Var* w, const Var& mask) {
  const std::int64_t width = x.size(1);
  const std::int64_t depth = width / kHeads;
  const Var normed = layer_norm(x, w[0], w[1]);
  const auto heads = [&](const Var& projection) {
    return transpose(reshape(matmul(normed, projection), {-1, mask.size(0), kHeads, depth}), {0, 2, 1, 3});
  };
  const Var scores = matmul(heads(w[2]), transpose(heads(w[3]), {0, 1, 3, 2})) * (1 / std::sqrt(depth));
  const Var attended = matmul(softmax(scores + mask), heads(w[4]));
  x += matmul(reshape(transpose(attended, {0, 2, 1, 3}), {-1, width}), w[5]);
  return x + (matmul(gelu(matmul(layer_norm(x, w[6], w[7]), w[8]) + w[9]), w[10]) + w[11]);
}

inline Workload transformer(DType dtype, std::int64_t batch, std::int64_t tokens, std::int64_t width) {
  constexpr std::int64_t kVocabulary = 65;
  const Shape row = {width};
  const Shape square = {width, width};
  const std::vector<Shape> block = {
      row, row, square, square, square, square, row, row, {width, 4 * width}, {4 * width}, {4 * width, width}, row};
  std::vector<Shape> shapes = block;
  shapes.insert(shapes.end(), block.begin(), block.end());
  shapes.push_back({width, kVocabulary});

  const Var mask = triu(full({tokens, tokens}, -1e9, dtype), 1);
  const auto loss = [mask, head = shapes.size() - 1](const Vars& in) {
    Var x = flatten(in[head + 1], 2);
    for (std::size_t i = 0; i < head; i += kWeightsPerBlock) x = transformer_block(x, &in[i], mask);
    return cross_entropy(matmul(x, in[head]), in.back());
  };
  Sampler sampler(dtype);
  return {"transformer",
          loss,
          sampler.normals(shapes),
          {sampler.normal({batch, tokens, width}), sampler.labels(batch * tokens, kVocabulary)}};
}

/// Odd sizes fill no vector or tile exactly, and so show whether speed depends on round ones.
inline std::vector<Workload> workloads(DType dtype, bool odd_sizes) {
  if (odd_sizes) {
    return {chain(dtype),
            perceptron("tiny", dtype, {7, 37, 29, 5}, 13),
            perceptron("mlp", dtype, {781, 251, 131, 11}, 123),
            fusion(dtype, 2039),
            cnn(dtype, 61, 27, 15, 33),
            transformer(dtype, 7, 61, 132)};
  }
  return {chain(dtype),
          perceptron("tiny", dtype, {8, 32, 32, 4}, 16),
          perceptron("mlp", dtype, {784, 256, 128, 10}, 128),
          fusion(dtype, 2048),
          cnn(dtype, 64, 28, 16, 32),
          transformer(dtype, 8, 64, 128)};
}

/// The weights and then the data.
inline std::vector<Tensor> inputs_of(const Workload& workload) {
  std::vector<Tensor> inputs;
  for (const Var& weight : workload.weights) inputs.push_back(weight.value());
  for (const Var& datum : workload.data) inputs.push_back(datum.value());
  return inputs;
}

/// From inputs_of(workload) to the loss and then its gradient for each weight.
inline Graph gradient_graph(const Workload& workload) {
  std::vector<Port> ports;
  for (const Tensor& input : inputs_of(workload)) {
    ports.push_back(
        {"input" + std::to_string(ports.size()), input.dtype(), {input.shape().begin(), input.shape().end()}});
  }
  Arguments weights(workload.weights.size());
  std::iota(weights.begin(), weights.end(), 0);
  return trace(value_and_grad(workload.loss, weights), ports);
}

}  // namespace spool::bench
