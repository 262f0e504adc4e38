// Convolutions in which each channel has one filter of its own. A product would leave all but one lane idle.
#pragma once

#include "cpu/kernel_table.hpp"
#include "nn/convolution_kernels.hpp"

namespace spool::detail {

bool is_depthwise(const Convolution& convolution);

/// The windows of one image, in runs that read no padding. Those of the adjoint read dY, and there is one for each
/// position of x.
struct WindowRuns {
  WindowRuns(const Window& window, bool is_adjoint);

  /// For the runs from `first` to just before `end`. The caller sets the rest.
  Depthwise part(std::int64_t first, std::int64_t end, std::int64_t channels) const;

  AllocatedVector<WindowRun> runs;
  AllocatedVector<Tap> taps;
  std::int64_t stride, output_stride;
};

/// As the functions of convolution_kernels.hpp.
Kernel bind_depthwise(const Convolution& convolution);
Kernel bind_depthwise_input_gradient(const Convolution& convolution);
Kernel bind_depthwise_weight_gradient(const Convolution& convolution);

}  // namespace spool::detail
