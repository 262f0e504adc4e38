// An operator's whole definition: schema, inference, execution and rules.
#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "kernel/kernel.hpp"
#include "op/call.hpp"
#include "op/pointwise.hpp"
#include "op/structure.hpp"

namespace spool::detail {

struct TypeSet {
  unsigned bits;

  constexpr bool has(DType dtype) const { return (bits & type_bit(dtype)) != 0; }
};
inline constexpr TypeSet kFloats{kTypeBits<TypeKind::floating>};
/// The types that kernels accept as indices. A new integer type is not one until they can read it.
inline constexpr TypeSet kIndices{type_bit(int32) | type_bit(int64)};
inline constexpr TypeSet kInt64{type_bit(int64)};
inline constexpr TypeSet kNumeric{kFloats.bits | kTypeBits<TypeKind::integer>};
inline constexpr TypeSet kBool{kTypeBits<TypeKind::boolean>};
inline constexpr TypeSet kComputed{kNumeric.bits | kBool.bits};
inline constexpr TypeSet kNarrow{kTypeBits<TypeKind::half> | kTypeBits<TypeKind::byte>};
/// For operators that only move or convert elements.
inline constexpr TypeSet kAnyType{kComputed.bits | kNarrow.bits};

std::string describe(TypeSet types);

struct Arity {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  std::size_t min = 1;
  std::size_t max = min;
};

struct Emission;

/// Makes a kernel that runs a graph on contiguous inputs. Those of `inputs` that have elements are constants.
using GraphBinder = std::function<Kernel(const Subgraph& graph, std::span<const Tensor> inputs, const Types& expected)>;

/// How an operator runs the graphs in its attributes. Compilers and analyses go by this, not by the operator's name.
enum class ControlFlow {
  /// It runs none. It may still hold a graph for its lowering or its rules to use.
  none,
  /// It runs "body" once for each step. Its inputs and attributes are laid out as Scan's.
  loop,
  /// It runs "body" for as long as its first state is true. Its inputs and attributes are laid out as While's.
  while_loop,
  /// It runs its subgraphs as often as it likes, on values of its own, through a kernel that Execution::drive makes.
  solver,
  /// Input 0 chooses "then_branch" or "else_branch", which runs on the other inputs.
  branch,
  /// It runs "body" once on its inputs.
  call,
};

/// How a call is computed, once its sizes are concrete. The first of these that applies is used:
///   1. OpDef::lower, if `covers` or OpDef::rules_cover rejects the call, or if none of the hooks below is set;
///   2. `evaluate`, in eager mode only;
///   3. `view`;
///   4. `emit`, in exported C, and in a plan if the call is small;
///   5. `bind` or `drive`.
struct Execution {
  /// Computes the outputs at once and allocates them itself. Inference has not run, so it must check the call. It may
  /// return false to leave the call to `view` or `bind`. If `bind` is set too, it sees only tensors on the host.
  std::function<bool(const Call&, Var* outputs)> evaluate;
  /// Describes the output as a view of input 0. It returns nothing if that input must first be made contiguous.
  std::function<std::optional<Layout>(const Call&, const Shape& output)> view;
  /// Makes a kernel for the call's types, sizes and strides. The kernel gets its addresses each time it runs.
  std::function<Kernel(const Call&, const Types& outputs)> bind;
  /// `bind` for a solver, which is given the means to make kernels of its subgraphs.
  Kernel (*drive)(const Call&, const Types& outputs, const GraphBinder&) = nullptr;
  /// Builds the call's code in the kernel IR: see emission.hpp. It must agree with `bind` to rounding, and fail alike.
  void (*emit)(const Emission&) = nullptr;
  /// The inputs that `bind` and `emit` accept with any strides. The others are made contiguous first.
  InputSet strided;
  /// Whether the hooks above can compute this call. If it is not set, they can compute every call.
  bool (*covers)(const Call&) = nullptr;
};

/// What Derivative::vet finds. A Var that is not defined() means that there is nothing to do.
struct Verdict {
  /// A bool: whether the gradient would be wrong, and so must fail with `reason`.
  Var misleads;
  const char* reason = nullptr;
  /// Added to the gradient of input 0. It is NaN where there is no gradient, and otherwise zero.
  Var mark;
};

/// How a call is differentiated. Every hook applies ordinary operators, so it works under any other transform.
///
/// Reverse mode uses the first of these that applies:
///   1. `unfold`, if it returns results;
///   2. `vjp`, unless OpDef::rules_cover rejects the call;
///   3. the derivative of OpDef::lower.
/// Forward mode chooses in the same way, but skips `unfold` if there is a `jvp`. In place of calling `vjp`, it uses the
/// first of `jvp`, `linear` and `bilinear` that is set, and otherwise transposes `vjp`. All four give the same result.
struct Derivative {
  enum Kind {
    /// There is neither a rule nor a lowering, so a gradient through the operator is an error.
    missing,
    /// The operator is not differentiable, and its outputs count as constants.
    none,
    /// The derivative comes from the hooks below, or from the lowering.
    defined,
  };
  Kind kind = defined;

  /// The inputs whose elements `vjp` reads. A tape keeps only the types and shapes of the others.
  InputSet saves_inputs;
  /// Whether `vjp` reads the outputs' elements.
  bool saves_outputs = false;
  /// Sets the cotangent of each wanted input. One that it leaves undefined is zero. It may leave a cotangent in the
  /// broadcast shape, because the reverse pass sums it down to the input's shape.
  std::function<void(const Backward&, std::span<Var> gradients)> vjp;

  /// The inputs in which the operator is jointly linear, so that applying it to their tangents gives the output's.
  InputSet linear;
  /// Whether the operator is linear in each of inputs 0 and 1 while the other is held fixed.
  bool bilinear = false;
  /// Computes the outputs and their tangents together. An undefined tangent is zero.
  std::function<void(const Call&, std::span<const Var> tangents, Var* outputs, Var* output_tangents)> jvp;

  /// For an operator whose `vjp` computes the outputs again. Where that would be slow or wrong, this computes the same
  /// results with other operators, which are differentiated in the call's place. Otherwise it returns nothing.
  std::optional<Vars> (*unfold)(const Call&) = nullptr;
  /// For an operator whose `vjp` is singular at points where a function of its outputs is smooth. A tape whose gradient
  /// may be differentiated again calls this after recording the operator. It replaces the outputs by equal values,
  /// computed through operators that supply the missing derivative.
  void (*for_higher_order)(const Call&, Var* outputs) = nullptr;
  /// For an operator of one input whose outputs are singular at points where only some functions of them are smooth.
  /// The innermost tape calls this ahead of the rules. For each output that has a cotangent, `read` is positive at the
  /// elements that were used at all, which a cotangent of zero does not tell.
  Verdict (*vet)(const Backward&, std::span<const Var> read) = nullptr;
};

struct OpDef {
  // The schema.
  std::string name;
  std::string doc;
  /// The inputs' names for the reference, such as "X, shape".
  std::string signature;
  Arity inputs;
  Arity outputs;
  /// The inputs in `typed` share one type, which is in `types`. `infer` checks the rest.
  TypeSet types = kComputed;
  InputSet typed = InputSet::all();
  std::vector<AttrSpec> attrs;
  /// Inputs whose elements are never read.
  InputSet shape_only;
  /// Inputs whose elements decide the outputs' shapes, or the kernel.
  InputSet shape_values;
  ControlFlow control_flow = ControlFlow::none;
  /// Set for a user's operator that may give other outputs for equal inputs, or has side effects. Its calls must not be
  /// merged, moved, dropped or repeated. A composite finds that out when its lowering is first inferred.
  std::shared_ptr<std::atomic<bool>> impure;

  /// Checks a call and gives its outputs' types. If it is not set, they are found by tracing `lower`.
  std::function<Types(const Call&)> infer;
  Execution execution;
  /// Computes the outputs with other operators. It stands in for whichever of `infer`, `execution`, `derivative` and
  /// `batch` is absent, so a composite needs nothing else.
  std::function<Vars(const Call&)> lower;
  /// Whether `execution`, `derivative` and `batch` apply to this call. If it returns false, `lower` replaces all three.
  bool (*rules_cover)(const Call&) = nullptr;
  Derivative derivative;
  /// The rule for vmap. It returns every output with the batch as its first axis.
  std::function<Vars(const Batched&)> batch;
  Structure structure;
  /// Set for a pointwise operator.
  const Pointwise* pointwise = nullptr;

  bool is_pure() const { return !impure || !*impure; }
  bool is_control_flow() const { return control_flow != ControlFlow::none; }
  /// Whether each run of its body gives the state for the next.
  bool is_loop() const { return control_flow == ControlFlow::loop || control_flow == ControlFlow::while_loop; }
  /// False only if the operator declares that it has no derivative. One whose rule is missing still counts.
  bool is_differentiable() const { return derivative.kind != Derivative::none; }
  bool uses_rules(const Call& call) const { return !rules_cover || rules_cover(call); }
  bool runs_lowered(const Call& call) const {
    return !(execution.bind || execution.view || execution.evaluate) || !uses_rules(call) ||
           (execution.covers && !execution.covers(call));
  }
  /// Whether any attribute is a graph, whether or not the operator runs it.
  bool has_subgraphs() const;

  /// Applies an operator with one output.
  Var operator()(std::span<const Var> arguments, const Attrs& attributes = {}) const;
  Vars apply_all(std::span<const Var> arguments, const Attrs& attributes, std::size_t output_count) const;
};

/// Whether a call's last inputs are those of its subgraphs, whose outputs are the call's. Analyses can then follow
/// values through it.
inline bool passes_inputs_on(const OpDef& op) { return op.is_control_flow() && op.control_flow != ControlFlow::solver; }

/// For a differentiated call that gave no float. Throws if it rounded to half precision, which would lose the
/// derivative.
void refuse_rounded_derivative(const Call& call, const Var* outputs);

/// A `vjp` from a function that gives one input's cotangent.
template <class Rule>
auto each_input(Rule rule) {
  return [rule](const Backward& call, std::span<Var> gradients) {
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (call.wanted[i]) gradients[i] = rule(call, i);
    }
  };
}

/// A `vjp` for an operator in which only input 0 has a gradient.
template <class Rule>
auto first_input(Rule rule) {
  return [rule](const Backward& call, std::span<Var> gradients) {
    if (call.wanted[0]) gradients[0] = rule(call);
  };
}

/// Checks a call's numbers of inputs and outputs and its attributes, for calls that the library did not write.
void check_schema(const Call& call);

/// Checks the types of the inputs in OpDef::typed.
void check_types(const Call& call);

}  // namespace spool::detail
