#include "proto/tensors.hpp"

#include <algorithm>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail::onnx {
namespace {

// In the order of DType.
constexpr DataType kDataTypes[] = {DataType::float32,  DataType::float64, DataType::int32,
                                   DataType::int64,    DataType::boolean, DataType::float16,
                                   DataType::bfloat16, DataType::int8,    DataType::uint8};
static_assert(std::size(kDataTypes) == kTypeCount, "an element type has no ONNX type");

const StoredType& stored_type_for(DataType type, NarrowTypes halves) {
  const StoredType& own = stored_type(dtype_for(type, NarrowTypes::keep));
  return is_half(type) ? *std::ranges::find(stored_types(halves), own.safetensors, &StoredType::safetensors) : own;
}

bool lists_numbers(const TensorProto& proto) { return is_float(dtype_for(proto.type)) && !is_half(proto.type); }

// The elements as bytes, unless the tensor lists them. Either way, throws unless they fill its shape.
std::optional<FileBytes> checked_bytes(const TensorProto& proto, ExternalFiles& files) {
  const StoredType& stored = stored_type_for(proto.type, NarrowTypes::keep);
  if (std::any_of(proto.dims.begin(), proto.dims.end(), [](Dim size) { return size < 0; }))
    fail("its shape has a negative size");
  const auto count = static_cast<std::size_t>(product(proto.dims));
  if (!proto.is_external && proto.raw.size() == 0) {
    const std::size_t listed = lists_numbers(proto) ? proto.numbers.size() : proto.integers.size();
    if (listed != count)
      fail("{}{} needs {} elements, but it has {}", type_name(proto.type), proto.dims, count, listed);
    return std::nullopt;
  }
  FileBytes bytes = proto.is_external ? files.bytes_for(proto.external) : proto.raw;
  if (bytes.size() % stored.size != 0 || bytes.size() / stored.size != count) {
    fail("{}{} needs {} elements of {} bytes, but its data has {} bytes", type_name(proto.type), proto.dims, count,
         stored.size, bytes.size());
  }
  return bytes;
}

Tensor from_bytes(const TensorProto& proto, const FileBytes& bytes, NarrowTypes halves) {
  ByteStream stream = bytes.stream();
  return StoredArray{&stored_type_for(proto.type, halves), proto.dims}.read(stream);
}

}  // namespace

std::string type_name(DataType type) {
  static constexpr const char* kNames[] = {
      "undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
      "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
      "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"};
  const auto number = static_cast<std::int64_t>(type);
  return number >= 0 && number < std::ssize(kNames) ? kNames[number] : text("number {}", number);
}

bool is_supported(DataType type) {
  return std::find(std::begin(kDataTypes), std::end(kDataTypes), type) != std::end(kDataTypes);
}

DType dtype_for(DataType type, NarrowTypes halves) {
  if (is_half(type) && halves == NarrowTypes::widen) return float32;
  const DataType* found = std::find(std::begin(kDataTypes), std::end(kDataTypes), type);
  if (found == std::end(kDataTypes)) fail("the type {} is not supported", type_name(type));
  return kAllTypes[found - kDataTypes];
}

DataType data_type_for(DType dtype) { return kDataTypes[index_of(dtype)]; }

std::uint64_t checked_memory(const TensorProto& proto, ExternalFiles& files, NarrowTypes halves) {
  checked_bytes(proto, files);
  return checked_size(proto.dims) * size_of(dtype_for(proto.type, halves));
}

Tensor read_tensor(const TensorProto& proto, ExternalFiles& files, NarrowTypes halves) {
  if (const std::optional<FileBytes> bytes = checked_bytes(proto, files)) return from_bytes(proto, *bytes, halves);
  if (lists_numbers(proto)) return tensor(proto.numbers, proto.dims).cast(dtype_for(proto.type));
  if (!is_half(proto.type)) return tensor(proto.integers, proto.dims).cast(dtype_for(proto.type));
  const std::vector<std::uint16_t> bits(proto.integers.begin(), proto.integers.end());
  return from_bytes(proto, FileBytes({reinterpret_cast<const char*>(bits.data()), bits.size() * sizeof bits[0]}),
                    halves);
}

}  // namespace spool::detail::onnx
