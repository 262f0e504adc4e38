// The inner loops of a supernodal Cholesky factorisation A = Uᵀ·U, in float64.
//
// A panel is some consecutive rows of U, stored row by row with only the columns in which they have entries. It starts
// with a square upper triangle. What lies under that triangle means nothing.
#pragma once

#include <cstdint>

namespace spool::detail {

/// The loops work in whole registers. So this many numbers must follow each array, which they read and leave unchanged.
inline constexpr std::int64_t kPanelPadding = 8;

/// Consecutive columns of a source that belong in consecutive columns of a panel.
struct ColumnRun {
  std::int32_t source;
  std::int32_t target;
  std::int32_t length;
};

/// Adds sign · Sᵀ·S to the upper part of a panel, for a row-major source S.
struct PanelUpdate {
  const double* source;
  std::int64_t source_rows;
  std::int64_t source_width;
  double sign;
  /// Their targets ascend.
  const ColumnRun* runs;
  std::int64_t run_count;
  double* panel;
  std::int64_t rows;
  std::int64_t width;
};

struct PanelKernels {
  void (*update)(const PanelUpdate&);
  /// Turns rows of A, less all their updates, into rows of U, with reciprocals on the diagonal. False unless every
  /// pivot is positive and finite.
  bool (*factorize)(double* panel, std::int64_t rows, std::int64_t width);
  /// A panel's part in solving Uᵀ·y = x, and in solving U·y = x. `x` has an element for each of its columns.
  void (*forward)(const double* panel, std::int64_t rows, std::int64_t width, double* x);
  void (*backward)(const double* panel, std::int64_t rows, std::int64_t width, double* x);
};

}  // namespace spool::detail
