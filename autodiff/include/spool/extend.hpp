// Operators and gradient rules of your own.
#pragma once

#include <spool/function.hpp>
#include <spool/ops/pointwise.hpp>
#include <string>

SPOOL_API_BEGIN
namespace spool {

/// From a call's inputs, its outputs and their cotangents to a cotangent for each input. One that is not defined()
/// is zero. A rule is written with operators, is linear in the cotangents, and cannot read values.
using VjpRule = std::function<Vars(const Vars& inputs, const Vars& outputs, const Vars& cotangents)>;

/// `f` with `rule` as its derivative in its arguments, in both modes. `f` itself may read values. A traced graph
/// holds the rule, so it loads anywhere without registering anything.
Function custom_vjp(Function f, VjpRule rule);

/// A named operator. Give either `body`, or `kernel`.
struct OperatorSpec {
  /// Its name in graphs and errors.
  std::string name;
  /// A line that describes it, for `spool ops`.
  std::string doc = {};
  /// How many inputs a call must have.
  int inputs = 1;
  /// How many outputs it gives.
  int outputs = 1;
  /// The operator in terms of others. It is then fused, batched and differentiated like them.
  std::function<Vars(const Vars& inputs)> body = {};
  /// Or any C++ code, from contiguous inputs into outputs that are already allocated. It may throw.
  std::function<void(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs)> kernel = {};
  /// For a kernel: values with the types and shapes of its outputs, written with operators that are never run.
  /// By default each output is like the first input.
  std::function<Vars(const Vars& inputs)> outputs_like = {};
  /// Replaces the derivative of `body`. A kernel without one refuses to be differentiated.
  VjpRule vjp = {};
  /// For a kernel: a promise that equal inputs give equal outputs, and that it has no other effect. Its calls may then
  /// be merged, folded, dropped and repeated.
  bool pure = false;
};

/// Registers an operator for the rest of the process, so that graphs hold it as one node and load() knows it.
/// Gives the function that applies it. Throws if the name is taken.
Function define_operator(const OperatorSpec& spec);

/// Registers an elementwise function of one input from its value and its slope, both written with operators.
Function define_pointwise(const std::string& name, const Function& value, const Function& slope);

/// How check_gradients() compares.
struct CheckOptions {
  /// Checks derivatives up to this order.
  int order = 2;
  /// The step of the central differences. Zero picks 1e-6 if every float argument is float64, and otherwise 1e-2.
  double step = 0;
  /// The relative error allowed. Zero picks 1e-5 if every float argument is float64, and otherwise 2e-2.
  double tolerance = 0;
};

/// Compares forward- and reverse-mode derivatives of `f` with finite differences along seeded random directions.
/// Throws an Error that names the mode, the order, the argument and both numbers if they disagree.
void check_gradients(const Function& f, const Vars& arguments, const CheckOptions& options = {});

}  // namespace spool
SPOOL_API_END
