// Each source file of one instruction set's build fills its part of the table.
#pragma once

#include "cpu/kernel_table.hpp"

namespace spool::detail::SPOOL_ISA {

void fill_pointwise(KernelTable& table);
void fill_folds(KernelTable& table);
void fill_products(KernelTable& table);
void fill_windows(KernelTable& table);
void fill_depthwise(KernelTable& table);
void fill_winograd(KernelTable& table);
void fill_rows(KernelTable& table);
void fill_narrow(KernelTable& table);
void fill_panels(KernelTable& table);

}  // namespace spool::detail::SPOOL_ISA
