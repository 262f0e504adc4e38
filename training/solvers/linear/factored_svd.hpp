// A singular value decomposition A = U·S·Vᵀ for least squares, which forms neither U nor V.
//
// U is applied to one right-hand side on the way. V stays a product of reflections and rotations, which costs O(n²)
// for each vector. Forming both would take several times as long as all the rest.
#pragma once

#include <functional>

#include "solvers/vectors.hpp"

namespace spool::detail {

class FactoredSvd {
 public:
  /// Takes a row of A, with the element of the right-hand side after it.
  using AddRow = std::function<void(const Vector&)>;

  FactoredSvd() = default;
  /// `give_rows` passes on each of the `rows` rows.
  FactoredSvd(std::size_t rows, std::size_t columns, const std::function<void(const AddRow&)>& give_rows);

  /// One for each column, in no order and of either sign.
  const Vector& singular_values() const { return values_; }
  /// The element of Uᵀ·b for each of those.
  const Vector& projections() const { return projections_; }

  Vector times_v(Vector x) const;
  Vector times_v_transposed(Vector x) const;

 private:
  /// Of the columns `index` and `index + 1`.
  struct Rotation {
    std::size_t index;
    double cosine;
    double sine;
  };

  void diagonalise(Vector above);
  void sweep(Vector& above, std::size_t first, std::size_t last);
  void reflect(std::size_t k, Vector& x) const;

  Vector values_;
  Vector projections_;
  /// Reflection k is I - weight·v·vᵀ on the columns after k.
  std::vector<Vector> reflections_;
  Vector weights_;
  std::vector<Rotation> rotations_;
};

}  // namespace spool::detail
