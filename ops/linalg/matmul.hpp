#pragma once

#include "cpu/kernel_table.hpp"
#include "op/op_def.hpp"
#include "runtime/function_ref.hpp"

namespace spool::detail {

/// What happens to a product before it is stored.
struct Epilogue {
  /// Whether to add input 2: contiguous, and either one row or in the output's shape.
  bool adds = false;
  bool relu = false;
  /// Any other activation.
  Loop activation = nullptr;
};

/// The product of inputs 0 and 1, which are floats of rank 2 or more with any strides.
Kernel bind_product(const Call& call, const Shape& output, const Epilogue& epilogue);

/// Emits the product of inputs 0 and 1. Each element passes through `finish`, with its position in the output.
void emit_product(const Emission& call, FunctionRef<ir::Value(ir::Value, const ir::Value& position)> finish);

}  // namespace spool::detail
