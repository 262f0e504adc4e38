#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <spool/spool.hpp>

#include "bind/routine.hpp"
#include "runtime/context.hpp"

namespace spool::test {

/// While it lives, plans get no machine code.
struct Interpreted {
  Interpreted() { set_native_code(false); }
  ~Interpreted() { set_native_code(true); }
};

inline Var noise(std::int64_t key, const Shape& shape, DType dtype = float64) {
  return random_normal(key, shape, dtype);
}

inline Graph trace_on(const Function& f, const Vars& arguments) {
  std::vector<Port> ports;
  for (const Var& x : arguments)
    ports.push_back({"x" + std::to_string(ports.size()), x.dtype(), {x.shape().begin(), x.shape().end()}});
  return trace(f, ports);
}

inline std::vector<Tensor> tensors_of(const Vars& values) {
  std::vector<Tensor> tensors;
  for (const Var& value : values) tensors.push_back(value.value());
  return tensors;
}

inline void check_close(const Vars& got, const Vars& expected, double tolerance = 1e-9) {
  REQUIRE(got.size() == expected.size());
  for (std::size_t j = 0; j < got.size(); ++j) {
    REQUIRE(to_string(got[j].shape()) == to_string(expected[j].shape()));
    const std::vector<double> a = got[j].to_vector(), b = expected[j].to_vector();
    double scale = 1;
    for (const double value : b) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      wrong +=
          a[i] == b[i] || std::abs(a[i] - b[i]) <= tolerance * scale || (std::isnan(a[i]) && std::isnan(b[i])) ? 0 : 1;
    }
    INFO("result ", j);
    CHECK(wrong == 0);
  }
}

/// Checks that a plan, with its dead memory poisoned, gives what `f` gives. Returns the plan's description.
inline std::string check_plan(const Function& f, const Vars& arguments, double tolerance = 1e-9) {
  const detail::Scoped poisoned(detail::poison_dead_memory, true);
  const std::vector<Tensor> inputs = tensors_of(arguments);
  const Plan plan = compile_for(trace_on(f, arguments), inputs);
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  const Status status = plan.run(workspace, inputs, outputs);
  REQUIRE_MESSAGE(status.ok(), status.message());
  check_close({outputs.begin(), outputs.end()}, f(arguments), tolerance);
  return plan.describe();
}

inline int occurrences(const std::string& text, const std::string& word) {
  int count = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

/// The value of `f` and its gradient in the first `count` arguments.
inline Function with_gradient(const Function& f, std::size_t count) {
  Arguments wrt;
  while (wrt.size() < count) wrt.push_back(static_cast<int>(wrt.size()));
  return [both = value_and_grad(f, wrt)](const Vars& arguments) { return both(arguments); };
}

}  // namespace spool::test
