// ONNX's element types, and the elements of its tensors.
#pragma once

#include <spool/tensor.hpp>

#include "proto/external.hpp"

namespace spool::detail::onnx {

constexpr bool is_half(DataType type) { return type == DataType::float16 || type == DataType::bfloat16; }

/// For example "uint8".
std::string type_name(DataType type);

bool is_supported(DataType type);
/// The same type, except that half precision may become float32. Throws if spool has none.
DType dtype_for(DataType type, NarrowTypes halves = NarrowTypes::widen);
DataType data_type_for(DType dtype);

/// The bytes that read_tensor() would allocate. Throws unless the data is there and fills the shape.
std::uint64_t checked_memory(const TensorProto& proto, ExternalFiles& files, NarrowTypes halves);

Tensor read_tensor(const TensorProto& proto, ExternalFiles& files, NarrowTypes halves = NarrowTypes::widen);

}  // namespace spool::detail::onnx
