// An operator's whole definition: schema, inference, execution and rules.
#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "op/call.hpp"
#include "op/kernel.hpp"

namespace spool::detail {

/// A set of input positions. The last bit stands for every later position too.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<unsigned> positions) {
    for (const unsigned position : positions) bits_ |= 1U << position;
  }
  static constexpr InputSet from(unsigned first) { return InputSet(~0U << first, Bits()); }
  static constexpr InputSet all() { return from(0); }

  constexpr bool has(std::size_t i) const { return (bits_ >> std::min<std::size_t>(i, 31) & 1U) != 0; }
  constexpr bool empty() const { return bits_ == 0; }

 private:
  struct Bits {};
  constexpr InputSet(unsigned bits, Bits) : bits_(bits) {}
  unsigned bits_ = 0;
};

struct TypeSet {
  unsigned bits;

  constexpr bool has(DType dtype) const { return (bits >> static_cast<unsigned>(dtype) & 1U) != 0; }
};
inline constexpr TypeSet kFloats{0b00011};
inline constexpr TypeSet kIndices{0b01100};
inline constexpr TypeSet kInt64{0b01000};
inline constexpr TypeSet kNumeric{0b01111};
inline constexpr TypeSet kBool{0b10000};
inline constexpr TypeSet kAnyType{0b11111};

std::string describe(TypeSet types);

struct Arity {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  std::size_t min = 1;
  std::size_t max = min;
};

using Types = SmallVector<Type, 1>;

enum class Derivative {
  /// Neither a rule nor a lowering: a gradient through the operator is refused.
  missing,
  /// Declared not differentiable: nothing flows through it.
  none,
  /// From `vjp`, or else from differentiating `lower`.
  defined,
};

/// What the pointwise family adds, so that others can run the operator on tiles and scalars.
struct Pointwise;

struct OpDef {
  // The schema.
  std::string name;
  std::string doc;
  /// The inputs' names for the reference, such as "X, shape".
  std::string signature;
  Arity inputs;
  Arity outputs;
  /// The inputs in `typed` share one type, which is in `types`. `infer` checks the rest.
  TypeSet types = kAnyType;
  InputSet typed = InputSet::all();
  std::vector<AttrSpec> attrs;
  /// Inputs whose elements are never read.
  InputSet shape_only;
  /// Inputs whose elements decide the outputs' shapes, or the kernel.
  InputSet shape_values;
  /// Inputs whose elements are only moved about, so that inference can move symbols the same way.
  InputSet moved;

  /// Set for a user's operator that may give other outputs for equal inputs, or do more than give them. Its calls must
  /// not be merged, moved, dropped or repeated. A composite finds that out when its lowering is first inferred.
  std::shared_ptr<std::atomic<bool>> impure;

  /// Checks a call and gives its outputs' types. A composite may leave that to its lowering.
  std::function<Types(const Call&)> infer;

  // Execution, in the order it is tried. All of these see concrete sizes.
  /// Runs without a plan, allocating its own outputs. Returns false to leave the call to the hooks below. If there is
  /// a `bind` too, it sees only tensors on the host.
  std::function<bool(const Call&, Var* outputs)> evaluate;
  /// Describes the output as a view of input 0, or gives nothing if that input must first be made contiguous.
  std::function<std::optional<Layout>(const Call&, const Shape& output)> view;
  std::function<Kernel(const Call&, const Types& outputs)> bind;
  /// Inputs that `bind` accepts with any strides. The others arrive contiguous.
  InputSet strided;
  /// The operator in terms of others. It stands in for whichever kernel or rule is absent.
  std::function<Vars(const Call&)> lower;
  /// If set and false for a call, `lower` runs in place of the kernel.
  bool (*kernel_covers)(const Call&) = nullptr;
  /// If set and false for a call, `lower` also stands in for the rules.
  bool (*rules_cover)(const Call&) = nullptr;

  // Rules. They call ordinary operators, so that they work under any other transform.
  Derivative derivative = Derivative::defined;
  /// The values whose elements `vjp` reads.
  InputSet saves_inputs;
  bool saves_outputs = false;
  /// Sets the cotangents of the wanted inputs. One that is left undefined is zero. One may still have the
  /// broadcast shape: the reverse walk sums it down.
  std::function<void(const Backward&, std::span<Var> gradients)> vjp;
  /// Forward mode is the transpose of `vjp`. These three are shortcuts to the same result.
  InputSet linear;
  bool bilinear = false;
  std::function<void(const Call&, std::span<const Var> tangents, Var* outputs, Var* output_tangents)> jvp;
  /// For a `vjp` that computes the outputs again. Where that would be slow or wrong, this gives the same results from
  /// other operators, which are differentiated in the call's place.
  std::optional<Vars> (*unfold)(const Call&) = nullptr;
  /// For an operator whose rule has no derivative at some points where a function of its outputs has. A tape whose
  /// gradient may be differentiated again calls this after recording the operator. It replaces the outputs by equal
  /// values, through operators that supply the missing derivative.
  void (*for_higher_order)(const Call&, Var* outputs) = nullptr;
  /// Gives every output with the batch as its first axis.
  std::function<Vars(const Batched&)> batch;

  const Pointwise* pointwise = nullptr;

  bool is_pure() const { return !impure || !*impure; }
  bool uses_rules(const Call& call) const { return !rules_cover || rules_cover(call); }
  bool runs_lowered(const Call& call) const {
    return !(bind || view || evaluate) || !uses_rules(call) || (kernel_covers && !kernel_covers(call));
  }
  bool has_subgraphs() const;

  /// Applies an operator with one output.
  Var operator()(std::span<const Var> arguments, const Attrs& attributes = {}) const;
  Vars apply_all(std::span<const Var> arguments, const Attrs& attributes, std::size_t output_count) const;
};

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
