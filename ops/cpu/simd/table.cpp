#include "cpu/simd/parts.hpp"

namespace spool::detail::SPOOL_ISA {

template <>
void fill(ByFloatType<ElementKernels>& table) {
  fill_pointwise(table);
  fill_folds(table);
}

template <>
void fill(ByFloatType<ImageKernels>& table) {
  fill_windows(table);
  fill_depthwise(table);
  fill_winograd(table);
}

}  // namespace spool::detail::SPOOL_ISA
