// NumPy's .npy format: a magic string, a version, a Python dictionary that gives the type and shape, and the elements.
#pragma once

#include <spool/tensor.hpp>
#include <string>
#include <string_view>

#include "tensors/raw_array.hpp"

namespace spool::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

Contents encode_npy(const Tensor& tensor);

/// Leaves the stream at the elements, having checked that they fill it.
StoredArray read_npy_header(ByteStream& file, NarrowTypes narrow);

}  // namespace spool::detail
