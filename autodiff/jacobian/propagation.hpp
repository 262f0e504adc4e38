// How sets of argument positions pass through one operator, by the structure that it declares.
//
// A value is either a constant, which is a plain tensor, or unknown. An unknown value has no elements, but a set for
// each; those of a parameter or an integer are empty. A rule may name too many positions, and never too few.
#pragma once

#include "jacobian/index_sets.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

/// Tensors of sets that broadcast to a value's shape, and whose elementwise union is the value's sets. Pointwise
/// operators only join such lists, so a long formula over a batch costs no more than its last step.
using SetTerms = SmallVector<Tensor, 2>;

inline bool has_elements(const Var& var) { return !is_abstract(tensor_of(var)); }
bool has_known_shapes(const Call& call);

class Propagation {
 public:
  /// `owner` is the id of the interpreter that tags the unknown values.
  Propagation(IndexSets& sets, std::uint64_t owner) : sets_(sets), owner_(owner) {}

  /// A value of the abstract `type`. Its sets are freed with it.
  Var unknown(Tensor type, SetTerms terms = {}) const;
  bool depends(const Var& var) const;
  /// A tensor that broadcasts to the value's shape.
  Tensor compact_sets(const Var& var);
  /// For a value of known shape.
  Tensor sets_of(const Var& var) { return compact_sets(var).broadcast_to(dims(var)); }

  /// The sets of one of a call's outputs. No interpreter may be active.
  SetTerms through(const Call& call, const Types& results, std::size_t output);

 private:
  Tensor everything(const Call& call);
  SetTerms by_labels(const Call& call, const Types& results, std::size_t output);
  SetTerms pointwise(const Call& call);
  SetTerms moved(const Call& call, const Types& results);
  SetTerms scattered(const Call& call, const Types& results);
  Tensor reduced(const Call& call, const Types& results);
  Tensor accumulated(const Call& call, const Types& results);
  Tensor product_side(const Call& call, std::size_t side, const Shape& output);
  Tensor windowed(const Call& call, Tensor sets);

  IndexSets& sets_;
  std::uint64_t owner_;
};

}  // namespace spool::detail
