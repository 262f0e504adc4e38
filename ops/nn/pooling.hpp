#pragma once

#include "nn/window.hpp"

namespace spool::detail {

/// The windows of any of the pooling operators. Throws if one holds only padding.
Window pooling_windows(const Call& call);

/// For a call of MaxPool or AveragePool, a kernel whose input and output have their channels last.
Kernel bind_pooling_channels_last(const Call& call);

/// The same for the gradient of either, from dY and x.
Kernel bind_pooling_gradient_channels_last(const Call& call);

/// A bound on the number of windows that read one element.
Dim max_readers(const Window& window);

}  // namespace spool::detail
