#pragma once

#include "dispatch/interpreter.hpp"

namespace spool::detail::onnx {

/// An interpreter above the tracer that applies the compiler's fold_constants() to each call as it is made. Exporters
/// write constants and fixed sizes as chains of nodes, and rules need their values at once, so this cannot be a later
/// pass.
class ConstantFolder final : public Interpreter {
 public:
  ConstantFolder() { activate(); }

  void process(const Call& call, Var* outputs) override;
};

}  // namespace spool::detail::onnx
