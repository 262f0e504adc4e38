// Recognises tensors that a formula generated, and that are therefore not trained weights. Each function takes a
// contiguous float tensor.
#pragma once

#include <spool/tensor.hpp>

namespace spool::detail::onnx {

/// The number of axes whose size is not 1.
int non_unit_axes(const Tensor& tensor);

/// It has an infinite or hugely negative element, or is a table of zeros and one other value.
bool is_mask(const Tensor& tensor);

/// A table of sines and cosines of positions, as in sinusoidal and rotary encodings.
bool is_sinusoidal(const Tensor& tensor);

/// Positive and decreasing, as the frequencies of those encodings are.
bool is_positive_and_decreasing(const Tensor& tensor);

}  // namespace spool::detail::onnx
