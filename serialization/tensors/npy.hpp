// NumPy's .npy format: a magic string, a version, a Python dictionary that gives the type and shape, and the elements.
#pragma once

#include <spool/tensor.hpp>
#include <string>
#include <string_view>

namespace spool::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

std::string encode_npy(const Tensor& tensor);
Tensor decode_npy(std::string_view file);

}  // namespace spool::detail
