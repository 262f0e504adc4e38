// The Jacobian of residuals that gather a few unknowns each and then do the same with them, as `vmap(edge)(x[a], x[b])`
// does.
//
// The function is cut in two. The first part only copies, so running it on the unknowns' positions tells the pattern.
// The second treats each row by itself, so one reverse sweep for each of a row's residuals differentiates all the rows.
// That needs no sparsity detection and no colouring, and it compiles to one loop that writes dense blocks.
#pragma once

#include <optional>
#include <spool/function.hpp>

#include "solvers/jacobian.hpp"

namespace spool::detail {

class GatheredJacobian {
 public:
  /// `f` maps a float64 vector of this many unknowns to another. Null unless it has that form.
  static std::unique_ptr<GatheredJacobian> make(const Function& f, std::size_t unknowns);

  void evaluate(const Vector& x, Jacobian& jacobian) const;

 private:
  /// Consecutive residuals of one kind. The plan gives their derivatives as [rows, height, width].
  struct Batch {
    std::int64_t rows;
    std::int64_t height;
    std::int64_t width;
    /// For each of a row's inputs, which of the row's columns it is a copy of, or -1.
    std::vector<std::int8_t> places;
    /// How many columns each row has.
    std::vector<std::int8_t> counts;
  };

  /// `sources` is [rows, width], and holds one more than the position of each input's unknown, or 0.
  static void place_inputs(Batch& batch, std::span<const std::int32_t> sources, JacobianLayout& layout);

  std::vector<Batch> batches_;
  std::optional<Function> blocks_;
  std::shared_ptr<const JacobianLayout> layout_;
};

}  // namespace spool::detail
