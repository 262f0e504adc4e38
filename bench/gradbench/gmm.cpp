// The log posterior of a Gaussian mixture, with a Wishart prior on each component's precision QᵀQ.
#include <cmath>
#include <numbers>
#include <spool/ops.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

// For each component, the lower triangular matrix with exp(q) on its diagonal and l below that, column by column.
Var precision_factors(const Var& q, const Var& l) {
  const std::int64_t k = q.size(0);
  const std::int64_t d = q.size(1);
  if (l.size(1) != d * (d - 1) / 2) throw spool::Error("each row of the field 'l' must have d (d - 1) / 2 elements");
  const Var entries = spool::concat({spool::zeros({k, 1}, spool::float64), exp(q), l}, 1);
  std::vector<std::int64_t> places(d * d);
  std::int64_t next = 1 + d;
  for (std::int64_t column = 0; column < d; ++column) {
    places[column * d + column] = 1 + column;
    for (std::int64_t row = column + 1; row < d; ++row) places[row * d + column] = next++;
  }
  return gather(entries, spool::tensor(places, {d, d}), 1);
}

// The logarithm of the multivariate gamma function Γ_d(a).
Var log_multigamma(const Var& a, std::int64_t d) {
  const Var halves = cast(spool::arange(d), spool::float64) / 2;
  return sum(lgamma(a - halves) + static_cast<double>(d - 1) / 4 * std::log(std::numbers::pi));
}

Var log_posterior(const Var& alpha, const Var& mu, const Var& q, const Var& l, const Var& x, const Var& m,
                  const Var& gamma) {
  const std::int64_t d = x.size(1);
  const Var factors = precision_factors(q, l);
  const Var log_determinants = sum(q, 1);

  const Var whitened = matmul(x - unsqueeze(mu, {1}), swap_axes(factors, 1, 2));  // Component, point, dimension.
  const Var log_scales =
      log_softmax(alpha) + log_determinants - static_cast<double>(d) / 2 * std::log(2 * std::numbers::pi);
  const Var log_likelihood = sum(logsumexp(unsqueeze(log_scales, {1}) - sum(square(whitened), 2) / 2, 0));

  const Var freedom = m + d + 1;
  const Var log_normalizer = freedom * d * log(gamma / std::numbers::sqrt2) - log_multigamma(freedom / 2, d);
  const Var log_prior = sum(log_normalizer + m * log_determinants - square(gamma) / 2 * sum(square(factors), {1, 2}));
  return log_likelihood + log_prior;
}

std::vector<Tensor> mixture_arguments(const Input& input) {
  return {input.tensor("alpha", 1), input.tensor("mu", 2), input.tensor("q", 2),    input.tensor("l", 2),
          input.tensor("x", 2),     input.tensor("m", 0),  input.tensor("gamma", 0)};
}

}  // namespace

Module gmm() {
  return {{"objective", [](const Input& input) { return compiled(log_posterior, mixture_arguments(input)); }},
          {"jacobian", [](const Input& input) {
             return compiled(spool::grad(log_posterior, {0, 1, 2, 3}), mixture_arguments(input),
                             {"/alpha", "/mu", "/q", "/l"});
           }}};
}

}  // namespace gradbench
