// Settings in C++ variables that compile(f) must not freeze.
//
// compile(f) traces again once a tensor that `f` captured has been written. So an object with such settings keeps a
// tensor as a revision marker. It reports the tensor to the tracer whenever it reads a setting, and writes to it
// whenever a setting changes.
#pragma once

#include "graph/tracer.hpp"

namespace spool::detail {

inline void depend_on(const Tensor& revision) {
  if (Tracer* tracer = active_tracer()) tracer->lift(revision);
}

inline void advance(Tensor& revision) { ++revision.edit<std::int64_t>()[0]; }

}  // namespace spool::detail
