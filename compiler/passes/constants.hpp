// Working out at once what depends only on constants. Specialising and importing from ONNX both do.
#pragma once

#include "op/op_def.hpp"
#include "runtime/function_ref.hpp"

namespace spool::detail {

/// Runs a call and gives true, if all that it reads is known and its results are not much larger than that.
/// Otherwise it leaves `outputs` alone. `results` gives their types, and is called only once the inputs qualify.
bool fold_constants(const Call& call, FunctionRef<Types()> results, Var* outputs);

}  // namespace spool::detail
