// Times LibTorch's C++ API on the same workloads and values. Prints a line of JSON for each.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>

#include <cstdio>

#include "harness.hpp"

namespace {

namespace bench = spool::bench;
using Tensors = std::vector<at::Tensor>;

at::Tensor chain(const Tensors& weights) {
  at::Tensor x = weights[0];
  for (int link = 0; link < bench::kChainLinks; ++link) x = x * 0.99 + x.sin() * 0.01;
  return x;
}

at::Tensor perceptron(const Tensors& weights, const Tensors& data) {
  at::Tensor x = data[0];
  for (std::size_t i = 0; i < weights.size(); i += 2) x = at::addmm(weights[i + 1], i == 0 ? x : x.relu(), weights[i]);
  return at::cross_entropy_loss(x, data[1]);
}

at::Tensor fusion(const Tensors& weights) {
  return at::maximum(at::maximum(weights[0].pow(3), weights[1].expand_as(weights[0])), weights[2]).sum();
}

at::Tensor cnn(const Tensors& weights, const Tensors& data) {
  at::Tensor x = data[0];
  for (const int i : {0, 1}) x = at::max_pool2d(at::conv2d(x, weights[i], {}, 1, 1).relu(), 2);
  return at::cross_entropy_loss(x.flatten(1).matmul(weights[2]), data[1]);
}

// `data[0]` is [batch, tokens, width].
at::Tensor transformer(const Tensors& weights, const Tensors& data) {
  const std::int64_t batch = data[0].size(0);
  const std::int64_t width = data[0].size(2);
  at::Tensor x = data[0].flatten(0, 1);
  for (std::size_t i = 0; i + 1 < weights.size(); i += bench::kWeightsPerBlock) {
    const at::Tensor* w = &weights[i];
    const at::Tensor normed = at::layer_norm(x, width, w[0], w[1]);
    const auto heads = [&](const at::Tensor& projection) {
      return normed.matmul(projection).reshape({batch, -1, bench::kHeads, width / bench::kHeads}).transpose(1, 2);
    };
    const at::Tensor attended =
        at::scaled_dot_product_attention(heads(w[2]), heads(w[3]), heads(w[4]), {}, 0, /*is_causal=*/true);
    x = x + attended.transpose(1, 2).reshape({-1, width}).matmul(w[5]);
    x = x + at::addmm(w[11], at::gelu(at::addmm(w[9], at::layer_norm(x, width, w[6], w[7]), w[8])), w[10]);
  }
  return at::cross_entropy_loss(x.matmul(weights.back()), data[1]);
}

std::function<at::Tensor(const Tensors&, const Tensors&)> loss_named(const std::string& name) {
  if (name == "chain") return [](const Tensors& weights, const Tensors&) { return chain(weights); };
  if (name == "fusion") return [](const Tensors& weights, const Tensors&) { return fusion(weights); };
  if (name == "cnn") return cnn;
  if (name == "transformer") return transformer;
  return perceptron;
}

Tensors to_torch(const spool::Vars& values) {
  Tensors tensors;
  for (const spool::Var& value : values) {
    const at::ScalarType type = value.dtype() == spool::float32   ? at::kFloat
                                : value.dtype() == spool::float64 ? at::kDouble
                                                                  : at::kLong;
    std::vector<double> elements = value.to_vector();
    const at::IntArrayRef shape(value.shape().data(), value.shape().size());
    tensors.push_back(at::from_blob(elements.data(), shape, at::kDouble).to(type).clone());
  }
  return tensors;
}

spool::Tensor to_spool(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.detach().to(at::kDouble).contiguous();
  const std::vector<double> elements(dense.data_ptr<double>(), dense.data_ptr<double>() + dense.numel());
  const spool::Shape shape(dense.sizes().begin(), dense.sizes().end());
  return spool::tensor(elements, shape).cast(tensor.scalar_type() == at::kFloat ? spool::float32 : spool::float64);
}

void measure(const bench::Workload& workload) {
  at::set_num_threads(spool::threads());
  const Tensors weights = to_torch(workload.weights);
  for (const at::Tensor& weight : weights) weight.requires_grad_();
  const Tensors data = to_torch(workload.data);
  const auto loss = loss_named(workload.name);

  std::vector<spool::Tensor> results = {to_spool(loss(weights, data))};
  const auto gradients = [&] { return torch::autograd::grad({loss(weights, data)}, weights); };
  for (const at::Tensor& gradient : gradients()) results.push_back(to_spool(gradient));
  bench::check_against_tape(workload, results);

  std::printf(R"({"name": "%s", "libtorch_us": %g})"
              "\n",
              workload.name.c_str(), bench::median_microseconds(gradients));
}

}  // namespace

int main(int argc, char** argv) { return bench::for_each_workload(argc, argv, measure); }
