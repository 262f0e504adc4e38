// What a pointwise operator adds to its OpDef, so that tapes and compilers can run it on tiles and on scalars.
#pragma once

#include "op/call.hpp"
#include "op/loop.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {

namespace ir {
class Value;
}

struct Pointwise {
  /// Gives `g` times the slope for one input.
  using Vjp = Var (*)(const Var& g, std::span<const Var> inputs, const Var& output);
  /// The same on numbers of one float type, held as doubles. `values` are the inputs and then the output.
  using ScalarVjp = double (*)(double g, const double* values);

  /// The operator's place in the tables of SIMD loops, or -1 if it has none.
  int vector_index = -1;
  /// By the type of the last input, for types that have no vector loop.
  Loop loops[kComputeTypeCount] = {};
  /// For an operator whose loop depends on more than that type.
  Loop (*choose_loop)(const Call&) = nullptr;
  /// Builds one element of the output in the kernel IR, from one of each input.
  ir::Value (*formula)(const Call&, const ir::Value* inputs) = nullptr;
  /// What it means when a loop returns false.
  const char* fault = nullptr;
  /// Whether the output is bool, whatever the inputs are.
  bool compares = false;

  Vjp vjps[kMaxPointwiseInputs] = {};
  /// By float type, for operators that have slopes.
  double (*scalar_values[kComputeTypeCount])(const double* inputs) = {};
  ScalarVjp scalar_vjps[kComputeTypeCount][kMaxPointwiseInputs] = {};
};

}  // namespace spool::detail
