#pragma once

#include "import/rule.hpp"

namespace spool::detail::onnx {

/// The attributes of spool's Conv, from those that all of ONNX's convolutions have.
Attrs convolution_attributes(OnnxNode& node);

}  // namespace spool::detail::onnx
