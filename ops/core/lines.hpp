// Loops along one axis, for an `emit`.
#pragma once

#include "core/shapes.hpp"
#include "op/emission.hpp"

namespace spool::detail {

/// One line along the call's axis, in contiguous arrays that have the shape of input 0.
struct EmittedLine {
  ir::Builder& code;
  std::int64_t length, step;
  /// The offset of its first element, and its place among the lines.
  ir::Value first, number;

  ir::Value offset(const ir::Value& k) const { return first + code.typed(ir::kIndex, k) * step; }

  /// Gives `body` the offset of each element in turn.
  void sweep(bool reverse, ir::Builder::LoopBody body) const {
    code.loop("k", length, [&](const ir::Value& k) { body(offset(reverse ? length - 1 - k : k)); });
  }
};

/// The lines do not depend on each other.
inline void emit_lines(const Emission& call, FunctionRef<void(const EmittedLine&)> body) {
  const AxisSplit split(call.shape(), call.axis());
  call.code.parallel_loop("i", split.outer, [&](const ir::Value& i) {
    call.code.parallel_loop("j", split.inner, [&](const ir::Value& j) {
      body({call.code, split.length, split.inner, i * (split.length * split.inner) + j, i * split.inner + j});
    });
  });
}

}  // namespace spool::detail
