// Finding the entries of a pattern by sweeps, each of which seeds all the columns, or all the rows, of one colour.
#pragma once

#include "jacobian/colouring.hpp"

namespace spool::detail {

class Compression {
 public:
  /// `entries` is all or part of the pattern that was coloured. The columns have the type `dtype`.
  Compression(const Colouring& colouring, const Csr& entries, DType dtype, Device device);

  /// The entries of the Jacobian of `f`, which has one result, in all its arguments.
  Var values(const Function& f, const Vars& arguments) const;
  std::int64_t sweeps() const { return sweeps_; }

 private:
  /// Sweeps in one mode that run together, under vmap.
  struct Group {
    bool forward;
    /// The colour of each column or row, and the range of those that belong to the group.
    Tensor colours;
    std::int64_t first, count;
    /// Where the group's entries lie in the flattened results of its sweeps.
    Tensor picks = {};
    /// Not defined() if there are too many groups to keep theirs.
    Tensor seeds = {};
  };

  Var seeds_of(const Group& group, Device device) const;
  Var run(const Group& group, const Function& f, const Vars& arguments) const;

  DType dtype_;
  std::int64_t sweeps_;
  std::vector<Group> groups_;
  /// For several groups: where each entry lies among all their picks.
  Tensor order_;
};

/// The last axis of `flat` cut into a part for each argument, and given that argument's shape.
Vars spread_over(const Var& flat, const Vars& arguments);

}  // namespace spool::detail
