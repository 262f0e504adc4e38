// The cotangent of a large value of which many operators each read a little, as x[i] does in a loop.
//
// Their rules would each give a cotangent of the whole value's size, nearly all zeros, so that n reads would cost n².
// This collects the parts, and scatters them together.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// Whether a value is too large to treat as a whole at every read. One of unknown size may be.
bool is_large(const Shape& shape);

class IndexedCotangent {
 public:
  /// Whether a call with these shapes takes a small part of its first input, in a way that add() knows.
  static bool takes(const OpDef& op, const Attrs& attrs, const Shape& whole, const Shape& part);

  /// Keeps the cotangent of such a call.
  void add(const Backward& call);
  /// Whether the parts together are as large as the whole, so that keeping more would waste memory.
  bool is_full() const { return share_ >= 1; }
  /// The cotangent of the whole, which is not defined() if there are no parts. It forgets them.
  Var take();

 private:
  /// Parts that can be joined along `axis`. Those of slices have `positions`, and those of gathers `indices`.
  struct Group {
    int axis;
    bool sliced;
    Vars cotangents = {};
    std::vector<std::int64_t> positions = {};
    Vars indices = {};
  };

  Group& group_for(int axis, bool sliced, const Shape& part);

  Var whole_;
  std::vector<Group> groups_;
  double share_ = 0;
};

}  // namespace spool::detail
