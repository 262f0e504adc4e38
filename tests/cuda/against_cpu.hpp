// A function on a GPU against the same on the CPU, eagerly and as a plan.
#pragma once

#include "compiler/agreement.hpp"
#include "core/builtins.hpp"
#include "device.hpp"
#include "device/accelerator.hpp"
#include "engine/expect.hpp"
#include "op/registry.hpp"

namespace spool::test {

/// A tolerance of 0 asks for equal values.
inline void check_from_gpu(const Vars& got, const Vars& expected, double tolerance) {
  const Vars fetched = moved(got, Device());
  check_close(fetched, expected, tolerance);
  for (std::size_t i = 0; i < got.size(); ++i) {
    CHECK(got[i].device() == gpu());
    CHECK(fetched[i].dtype() == expected[i].dtype());
    if (expected[i].dtype() == int64)
      CHECK(fetched[i].value().to_vector<std::int64_t>() == expected[i].value().to_vector<std::int64_t>());
  }
}

/// Views should be made within `f`, since moving an argument makes it contiguous.
inline void check_against_cpu(const Function& f, const Vars& arguments, double tolerance = 0) {
  const Vars expected = f(arguments), there = moved(arguments, gpu());
  check_from_gpu(f(there), expected, tolerance);
  INFO("in a plan");
  check_from_gpu(compile(f)(there), expected, tolerance);
}

/// Whether the GPU binds a kernel of its own, rather than leaving the call to the host.
inline bool has_gpu_kernel(std::string_view name, const Vars& inputs, const detail::Attrs& attrs = {}) {
  const detail::Call call{*detail::registry().find(name), inputs, attrs};
  return detail::accelerator(gpu()).bind(call, call.op.infer(call)).has_value();
}

/// A call of an operator, which must not go to the host.
inline void check_operator(std::string_view name, const Vars& inputs, const detail::Attrs& attrs,
                           double tolerance = 0) {
  INFO(name);
  CHECK(has_gpu_kernel(name, inputs, attrs));
  check_against_cpu([&](const Vars& x) { return Vars{(*detail::registry().find(name))(x, attrs)}; }, inputs, tolerance);
}

inline Var reversed(const Var& x, int axis) { return slice(x, axis, -1, -(std::int64_t{1} << 40), -1); }

}  // namespace spool::test
