#include "cpu/simd/parts.hpp"

namespace spool::detail::SPOOL_ISA {

void fill(KernelTable& table) {
  fill_pointwise(table);
  fill_folds(table);
  fill_products(table);
  fill_windows(table);
  fill_depthwise(table);
  fill_winograd(table);
  fill_rows(table);
  fill_narrow(table);
  fill_panels(table);
}

}  // namespace spool::detail::SPOOL_ISA
