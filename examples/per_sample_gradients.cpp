// One gradient for each example of a batch, clipped and averaged as in differentially private training.
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

int main() {
  constexpr std::int64_t kExamples = 32;
  constexpr std::int64_t kFeatures = 5;
  const Var weights = random_normal(1, {kFeatures}, float64);
  const Var inputs = random_normal(2, {kExamples, kFeatures}, float64);
  const Var targets = random_uniform(3, {kExamples}, float64);

  // Written for one example. vmap shares the weights, and maps over the rest.
  const auto loss = [](const Var& w, const Var& x, const Var& y) {
    const Var logit = sum(w * x);
    return softplus(logit) - y * logit;
  };
  const Var gradients = vmap(grad(loss), {unmapped, 0, 0})(weights, inputs, targets);

  const Var clipped = gradients / max(norm(gradients, 1, true), 1);
  std::cout << "mean clipped gradient: " << mean(clipped, 0) << '\n';

  const Var by_hand = unsqueeze(sigmoid(matmul(inputs, weights)) - targets, {1}) * inputs;
  expect(gradients.shape() == Shape{kExamples, kFeatures}, "there is a gradient for each example");
  expect(norm(gradients - by_hand).item() < 1e-12, "they match (sigmoid(w·x) - y) · x");
}
