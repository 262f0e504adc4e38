// Assertions on values and errors, shared by the engine's and autodiff's tests.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <spool/format.hpp>
#include <spool/graph.hpp>
#include <spool/graph_gradients.hpp>
#include <spool/ops.hpp>
#include <spool/threads.hpp>
#include <spool/transforms.hpp>

namespace spool::testing {

using Numbers = std::vector<double>;

inline Var number(double value) { return scalar(value); }
inline Var numbers(std::initializer_list<double> values) { return tensor(values); }
inline Var noise(std::int64_t seed, const Shape& shape) { return random_uniform(seed, shape, float64) - 0.5; }

/// True if it has no complaint, which doctest prints otherwise.
struct Verdict {
  std::string complaint;

  explicit operator bool() const { return complaint.empty(); }
  friend std::ostream& operator<<(std::ostream& stream, const Verdict& verdict) { return stream << verdict.complaint; }
};

/// Equal in type and shape, and within tolerance · (1 + |expected|).
inline Verdict near(const Var& actual, const Var& expected, double tolerance = 1e-12) {
  bool same = actual.dtype() == expected.dtype() && actual.shape() == expected.shape();
  const Numbers got = actual.to_vector(), wanted = expected.to_vector();
  for (std::size_t i = 0; same && i < got.size(); ++i)
    same = std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i]));
  if (same) return {};
  return {fmt::format("got {} {}\nnot {} {}", actual.dtype(), actual, expected.dtype(), expected)};
}

inline Verdict near(const Var& actual, double expected, double tolerance = 1e-12) {
  return near(actual, full({}, expected, actual.dtype()), tolerance);
}

inline Verdict all_near(const Vars& actual, const Vars& expected, double tolerance = 1e-12) {
  if (actual.size() != expected.size()) return {fmt::format("got {} values, not {}", actual.size(), expected.size())};
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (const Verdict verdict = near(actual[i], expected[i], tolerance); !verdict)
      return {fmt::format("value {}: {}", i, verdict.complaint)};
  }
  return {};
}

/// Whether `action` throws an Error whose message holds all of `phrases`.
inline Verdict refuses(const std::function<void()>& action, const std::vector<std::string>& phrases) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    for (const std::string& phrase : phrases) {
      if (message.find(phrase) == std::string::npos) return {fmt::format("<{}> is missing from: {}", phrase, message)};
    }
    return {};
  }
  return {"nothing was thrown"};
}

}  // namespace spool::testing

#define CHECK_REFUSES(expression, ...) CHECK(spool::testing::refuses([&] { (void)(expression); }, {__VA_ARGS__}))
