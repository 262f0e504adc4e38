// The k-means cost Σᵢ minⱼ |pᵢ - cⱼ|², and its Newton step in the centroids.
#include <spool/ops.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

Var clustering_cost(const Var& centroids, const Var& points) {
  // |p - c|² = |p|² - 2 p·c + |c|², for every pair.
  const Var distances =
      matmul(points, transpose(-2 * centroids)) + sum(square(centroids), 1) + sum(square(points), 1, true);
  return sum(reduce_min(distances, 1));
}

// The Hessian is diagonal, so its product with ones is its diagonal.
Var newton_step(const Var& centroids, const Var& points) {
  const spool::Function cost = [&](const Var& c) { return clustering_cost(c, points); };
  const spool::Pushforward gradient = jvp(grad(cost), {centroids}, {ones_like(centroids)});
  return gradient.values[0] / gradient.tangents[0];
}

std::vector<Tensor> clustering_arguments(const Input& input) {
  return {input.tensor("centroids", 2), input.tensor("points", 2)};
}

}  // namespace

Module kmeans() {
  return {{"cost", [](const Input& input) { return compiled(clustering_cost, clustering_arguments(input)); }},
          {"dir", [](const Input& input) { return compiled(newton_step, clustering_arguments(input)); }}};
}

}  // namespace gradbench
