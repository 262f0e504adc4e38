// What the tests of fused kernels share: making plans, and a function that applies every pointwise operator.
#pragma once

#include "compiler/agreement.hpp"
#include "core/builtins.hpp"
#include "device.hpp"
#include "op/registry.hpp"

namespace spool::test {

inline Plan plan_on_gpu(const Function& f, const Vars& arguments) { return compile(trace_on(f, arguments).to(gpu())); }

/// From two arguments of one type, every pointwise operator that takes the type, and every cast. The first is never a
/// divisor or the base of a power, so it may hold zeros.
inline Vars every_pointwise_operator(const Vars& x) {
  Vars results;
  for (const detail::OpDef* op : detail::registry().all()) {
    if (!op->pointwise || !op->types.has(x[0].dtype()) || op->name == "Cast") continue;
    if (op->name == "Where") {
      results.push_back(where(cast(x[0], boolean), x[0], x[1]));
    } else {
      results.push_back((*op)(op->inputs.max == 1 ? Vars{x[0]} : op->name == "Pow" ? Vars{x[1], x[0]} : x));
    }
  }
  for (const DType dtype : {float32, float64, int32, int64, boolean}) results.push_back(cast(x[0], dtype));
  return results;
}

}  // namespace spool::test
