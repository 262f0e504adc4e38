// QR and the SVD of one m × n matrix of finite doubles, with m ≥ n, by Eigen. Every matrix here is column-major.
// Nothing allocates while n is at most kMaxSizeOnStack.
#pragma once

#include <cstdint>

namespace spool::detail {

struct TallMatrix {
  double* elements;
  std::int64_t rows, columns;
};

/// Overwrites `a` with Q. R is n × n, and its diagonal is not negative. `work` holds 3n numbers.
void qr_in_place(const TallMatrix& a, double* r, double* work);

/// Overwrites `a` with U. The values descend, and each column of V has its largest component positive. `work` holds
/// (m + 2n + 3) · n numbers.
void svd_in_place(const TallMatrix& a, double* values, double* v, double* work);

}  // namespace spool::detail
