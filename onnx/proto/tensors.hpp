// ONNX's element types, and the elements of its tensors.
#pragma once

#include <filesystem>
#include <map>
#include <spool/tensor.hpp>

#include "proto/model.hpp"

namespace spool::detail::onnx {

constexpr bool is_half(DataType type) { return type == DataType::float16 || type == DataType::bfloat16; }

/// For example "uint8".
std::string type_name(DataType type);

/// The same type, or float32 for half precision. Throws for any other.
DType dtype_for(DataType type);
DataType data_type_for(DType dtype);

/// External data comes from `supplied`, or else needs `model`, the absolute path of the file that holds the tensor.
Tensor read_tensor(const TensorProto& proto, const std::optional<std::filesystem::path>& model,
                   const std::map<std::string, std::string_view>& supplied = {});

}  // namespace spool::detail::onnx
