// The numbers that onnx.proto gives to the fields and types that spool reads or writes.
#pragma once

#include <cstdint>

namespace spool::detail::onnx {

// clang-format off
enum class ModelField : std::uint32_t { ir_version = 1, producer_name = 2, doc_string = 6, graph = 7, opset_import = 8, metadata_props = 14, functions = 25 };
enum class OpsetField : std::uint32_t { domain = 1, version = 2 };
enum class EntryField : std::uint32_t { key = 1, value = 2 };
enum class GraphField : std::uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12, value_info = 13, sparse_initializer = 15, metadata_props = 16 };
enum class FunctionField : std::uint32_t { name = 1, input = 4, output = 5, node = 7, opset_import = 9, domain = 10, attribute_proto = 11, overload = 13 };
enum class NodeField : std::uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8, metadata_props = 9 };
enum class AttributeField : std::uint32_t { name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8, strings = 9, type = 20, ref_attr_name = 21 };
enum class TensorField : std::uint32_t { dims = 1, data_type = 2, segment = 3, float_data = 4, int32_data = 5, int64_data = 7, name = 8, raw_data = 9, double_data = 10, external_data = 13, data_location = 14 };
enum class ValueField : std::uint32_t { name = 1, type = 2, metadata_props = 4 };
enum class TypeField : std::uint32_t { tensor_type = 1, sequence_type = 4, map_type = 5, sparse_tensor_type = 8, optional_type = 9 };
enum class TensorTypeField : std::uint32_t { elem_type = 1, shape = 2 };
enum class ShapeField : std::uint32_t { dim = 1 };
enum class DimensionField : std::uint32_t { dim_value = 1, dim_param = 2 };

enum class AttributeType : std::int64_t { undefined = 0, number = 1, integer = 2, text = 3, tensor = 4, graph = 5, numbers = 6, integers = 7, texts = 8 };
enum class DataType : std::int64_t { undefined = 0, float32 = 1, uint8 = 2, int8 = 3, int32 = 6, int64 = 7, boolean = 9, float16 = 10, float64 = 11, bfloat16 = 16 };
// clang-format on

/// The default domain's versions that can be imported.
inline constexpr std::int64_t kOldestOpset = 9;
inline constexpr std::int64_t kNewestOpset = 29;

}  // namespace spool::detail::onnx
