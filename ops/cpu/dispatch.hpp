#pragma once

#include <spool/dtype.hpp>

#include "cpu/kernel_table.hpp"

namespace spool::detail {

/// The loops for a float type on the instruction set in use. Throws for any other type.
const ElementKernels& element_kernels(DType dtype);
const ProductKernels& product_kernels(DType dtype);
const ImageKernels& image_kernels(DType dtype);
const RowKernels& row_kernels(DType dtype);

const NarrowKernels& narrow_kernels(DType dtype);
const PanelKernels& panel_kernels();

}  // namespace spool::detail
