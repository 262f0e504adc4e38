// The `emit` of convolution and pooling, as direct loops over any number of spatial axes.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

void emit_conv(const Emission& call);
void emit_conv_input_gradient(const Emission& call);
void emit_conv_weight_gradient(const Emission& call);

/// Of MaxPool and of MaxPoolSelect.
void emit_max_pool(const Emission& call);
void emit_max_pool_gradient(const Emission& call);
void emit_average_pool(const Emission& call);
void emit_average_pool_gradient(const Emission& call);

}  // namespace spool::detail
