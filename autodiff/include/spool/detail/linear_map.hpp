// Applies a linear map that works only on doubles, such as an iterative solver, to Reals and Duals. The map is its own
// derivative, so nothing that happens inside it is recorded.
#pragma once

#include <functional>
#include <spool/dual.hpp>
#include <vector>

SPOOL_API_BEGIN
namespace spool::detail {

/// Multiplies a vector in place by a constant square matrix, or by its transpose. A tape keeps a copy of it.
using LinearMap = std::function<void(std::span<double> x, bool transposed)>;

std::vector<Real> apply_linear(const LinearMap& map, const std::vector<Real>& x);

template <std::floating_point T>
std::vector<T> apply_linear(const LinearMap& map, const std::vector<T>& x) {
  std::vector<double> numbers(x.begin(), x.end());
  map(numbers, false);
  return {numbers.begin(), numbers.end()};
}

template <class T, std::size_t Lanes>
std::vector<Dual<T, Lanes>> apply_linear(const LinearMap& map, const std::vector<Dual<T, Lanes>>& x) {
  std::vector<T> part(x.size());
  std::vector<std::array<T, Lanes>> tangents(x.size());
  for (std::size_t lane = 0; lane < Lanes; ++lane) {
    for (std::size_t i = 0; i < x.size(); ++i) part[i] = x[i].tangent(lane);
    part = apply_linear(map, part);
    for (std::size_t i = 0; i < x.size(); ++i) tangents[i][lane] = part[i];
  }
  for (std::size_t i = 0; i < x.size(); ++i) part[i] = x[i].value();
  part = apply_linear(map, part);
  std::vector<Dual<T, Lanes>> result;
  for (std::size_t i = 0; i < x.size(); ++i) result.emplace_back(part[i], tangents[i]);
  return result;
}

}  // namespace spool::detail
SPOOL_API_END
