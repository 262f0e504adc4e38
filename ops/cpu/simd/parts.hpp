// The parts of the tables that have several. table.cpp puts them together.
#pragma once

#include "cpu/kernel_table.hpp"

namespace spool::detail::SPOOL_ISA {

void fill_pointwise(ByFloatType<ElementKernels>& table);
void fill_folds(ByFloatType<ElementKernels>& table);

void fill_windows(ByFloatType<ImageKernels>& table);
void fill_depthwise(ByFloatType<ImageKernels>& table);
void fill_winograd(ByFloatType<ImageKernels>& table);

}  // namespace spool::detail::SPOOL_ISA
