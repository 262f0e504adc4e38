// Solves an equation on scalars of any type with the one integrator, which works on doubles.
//
// The derivatives that a scalar carries become further blocks of the state, so the error control sees them too. A
// Dual's lanes are peeled off here. For Reals, see ode/on_reals.cpp.
#pragma once

#include <functional>
#include <optional>
#include <spool/dual.hpp>
#include <spool/ode_options.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

/// Which of a problem's functions to evaluate.
struct OdeRequest {
  enum Kind { slope, watch, jump } kind = slope;
  /// For a jump: the event, and the time and the state just before its function changed sign.
  std::size_t event = 0;
  double time_before = 0;
  const double* before = nullptr;
};

/// A problem's functions. Each gives its own values first, and then any blocks of their derivatives.
template <class T>
using OdeMap = std::function<std::vector<T>(const OdeRequest&, const T& t, const std::vector<T>& y)>;

/// What is the same for every type of scalar.
struct ScalarSolve {
  const OdeOptions& options;
  /// The elements of the state itself, without its derivatives.
  std::size_t size;
  std::vector<double> times;
  std::vector<EventRule> events;
  /// The rounding error of the functions.
  double epsilon = std::numeric_limits<double>::epsilon();
  /// How many elements of the state, from the first on, have their derivatives in it too.
  std::size_t differentiated = 0;
  /// Whether the slope at a point may branch on something that is being differentiated, or on such a thing other than
  /// y. Without this function, it may.
  std::function<bool(double t, const double* y, bool captured_only)> may_branch = {};

  /// Results. The rows that are not reached hold the state at an event that stopped the solver.
  Real steps = 0, rejections = 0, events_taken = 0;
  std::size_t rows_reached = 0;
};

/// These give the rows one after another. For Reals there are none if a value is traced or passes through a Var, so
/// that the problem has to become a graph.
std::vector<double> integrate(const OdeMap<double>& map, const std::vector<double>& y0, ScalarSolve& solve);
std::optional<std::vector<Real>> integrate(const OdeMap<Real>& map, const std::vector<Real>& y0, ScalarSolve& solve);

/// For Duals around Reals that have to become a graph.
std::vector<Real> integrate_as_graph(const OdeMap<Real>& map, const std::vector<Real>& y0, ScalarSolve& solve);

template <std::floating_point T>
std::vector<T> integrate(const OdeMap<T>& map, const std::vector<T>& y0, ScalarSolve& solve) {
  const OdeMap<double> in_doubles = [&](const OdeRequest& request, double t, const std::vector<double>& y) {
    const std::vector<T> values = map(request, static_cast<T>(t), {y.begin(), y.end()});
    return std::vector<double>(values.begin(), values.end());
  };
  solve.epsilon = std::max<double>(solve.epsilon, std::numeric_limits<T>::epsilon());
  const std::vector<double> rows = integrate(in_doubles, std::vector<double>(y0.begin(), y0.end()), solve);
  return {rows.begin(), rows.end()};
}

/// The values, and then the tangents of each lane.
template <class T, std::size_t Lanes>
std::vector<T> split_lanes(const std::vector<Dual<T, Lanes>>& duals) {
  const std::size_t count = duals.size();
  std::vector<T> blocks(count * (Lanes + 1));
  for (std::size_t i = 0; i < count; ++i) {
    blocks[i] = duals[i].value();
    for (std::size_t lane = 0; lane < Lanes; ++lane) blocks[(lane + 1) * count + i] = duals[i].tangents()[lane];
  }
  return blocks;
}

/// The inverse, for `count` Duals, which are appended.
template <class T, std::size_t Lanes>
void join_lanes(const T* blocks, std::size_t count, std::vector<Dual<T, Lanes>>& duals) {
  for (std::size_t i = 0; i < count; ++i) {
    std::array<T, Lanes> tangents;
    for (std::size_t lane = 0; lane < Lanes; ++lane) tangents[lane] = blocks[(lane + 1) * count + i];
    duals.emplace_back(blocks[i], tangents);
  }
}

template <class T, std::size_t Lanes>
std::vector<Dual<T, Lanes>> integrate(const OdeMap<Dual<T, Lanes>>& map, const std::vector<Dual<T, Lanes>>& y0,
                                      ScalarSolve& solve) {
  std::vector<Dual<T, Lanes>> state, duals;
  const OdeMap<T> in_blocks = [&](const OdeRequest& request, const T& t, const std::vector<T>& y) {
    state.clear();
    join_lanes(y.data(), y0.size(), state);
    return split_lanes(map(request, t, state));
  };
  solve.differentiated = y0.size();
  std::optional<std::vector<T>> rows = integrate(in_blocks, split_lanes(y0), solve);
  if constexpr (std::is_same_v<T, Real>) {
    if (!rows) rows = integrate_as_graph(in_blocks, split_lanes(y0), solve);
  }
  for (std::size_t row = 0; row < solve.times.size(); ++row)
    join_lanes(rows->data() + row * y0.size() * (Lanes + 1), y0.size(), duals);
  return duals;
}

}  // namespace spool::detail
SPOOL_API_END
