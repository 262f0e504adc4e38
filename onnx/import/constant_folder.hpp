#pragma once

#include "dispatch/interpreter.hpp"

namespace spool::detail::onnx {

/// Stands over a tracer, and works out at once whatever depends only on constants and fixed sizes. Exporters spell
/// such values as chains of nodes, and rules need many of them as numbers.
class ConstantFolder final : public Interpreter {
 public:
  ConstantFolder() { activate(); }

  void process(const Call& call, Var* outputs) override;
};

}  // namespace spool::detail::onnx
