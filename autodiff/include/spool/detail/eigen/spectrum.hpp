// What the refinements of symmetric eigensystems and of singular value decompositions share.
//
// Values that are equal up to rounding form a cluster. The space that a cluster's vectors span is smooth, and so is the
// sum of its values. The single values and vectors are so only in directions that do not split the cluster.
#pragma once

#include <spool/detail/eigen/undefined.hpp>

namespace spool::detail::eigen {

/// How far rounding may have moved each of `values`, for which `a` v = value u. It is taken from the residuals and not
/// from the norm of `a`, so that small values stay distinct where they were computed exactly.
template <class Number>
std::vector<Number> error_bounds(const Dense<Number>& a, const Dense<Number>& u, const Column<Number>& values,
                                 const Dense<Number>& v) {
  std::vector<Number> bounds;
  for (Index k = 0; k < values.size(); ++k) {
    Number residual = 0, magnitude = 0;
    for (Index i = 0; i < a.rows(); ++i) {
      Number row = -values[k] * u(i, k);
      for (Index j = 0; j < a.cols(); ++j) {
        row += a(i, j) * v(j, k);
        magnitude += std::abs(u(i, k) * a(i, j) * v(j, k));
      }
      residual = std::hypot(residual, row);
    }
    bounds.push_back(8 * (residual + static_cast<Number>(a.cols()) * kEpsilon<Number> * magnitude));
  }
  return bounds;
}

/// For each of the sorted values, the index of the first in its cluster.
template <class Number>
std::vector<Index> find_clusters(const Column<Number>& values, const std::vector<Number>& bounds) {
  std::vector<Index> first(values.size(), 0);
  for (Index i = 1; i < values.size(); ++i)
    first[i] = std::abs(values[i] - values[i - 1]) <= bounds[i] + bounds[i - 1] ? first[i - 1] : i;
  return first;
}

inline Index end_of_cluster(const std::vector<Index>& clusters, Index first) {
  return std::upper_bound(clusters.begin(), clusters.end(), first) - clusters.begin();
}

/// One Newton-Schulz step, which doubles the order to which the columns are orthonormal.
template <class S>
void orthonormalise(Dense<S>& basis) {
  add_scaled(basis, multiply(basis, variation(multiply(transposed(basis), basis))), -0.5);
}

/// Sets the values of the cluster from `first` to `end`, where `core` is the variation of the matrix in the refined
/// basis. Gives the cause for undefine() of the cluster's vectors.
template <class S>
S settle_cluster(const Column<Plain<S>>& plain, const Dense<S>& core, Index first, Index end, Obstacles<S>& obstacles,
                 Column<S>& values) {
  S mean = core(first, first);
  for (Index j = first + 1; j < end; ++j) {
    mean += core(j, j);
    obstacles.add(core(j, j) - core(first, first));
    for (Index i = first; i < j; ++i) obstacles.add(core(i, j) + core(j, i));
  }
  mean /= end - first;
  const S split = obstacles.take();
  // A symmetric function of the values has a gradient even so. It gives equal values equal cotangents, and each gap
  // gets the difference of two of those. That is exactly zero, which stops the NaN.
  for (Index i = first; i < end; ++i) {
    const bool same = std::abs(plain[i] - plain[first]) <= 1000 * kEpsilon<S> * std::abs(plain[first]);
    values[i] = plain[same ? first : i] + mean;
    if (i == first) continue;
    S gap = 0;
    undefine(gap, split);
    values[i - 1] -= gap;
    values[i] += gap;
  }
  return split;
}

/// For a solver that failed: its results stay as they are, with no derivatives.
template <class S, class... Results>
void undefine_results(const Dense<S>& a, Results&... results) {
  S cause = 0;
  for (Index i = 0; i < a.size(); ++i) undefine(cause, variation(a(i)));
  const auto undefine_all = [&](auto& result) {
    for (Index j = 0; j < result.cols(); ++j) undefine_column(result, j, cause);
  };
  (undefine_all(results), ...);
}

}  // namespace spool::detail::eigen
