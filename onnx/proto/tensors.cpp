#include "proto/tensors.hpp"

#include <charconv>
#include <fstream>

#include "files/files.hpp"
#include "runtime/text.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail::onnx {
namespace {

namespace fs = std::filesystem;

// In the order of DType.
constexpr DataType kDataTypes[] = {DataType::float32, DataType::float64, DataType::int32, DataType::int64,
                                   DataType::boolean};

const StoredType& stored_type_for(DataType type) {
  if (!is_half(type)) return stored_type(dtype_for(type));
  const std::string_view name = type == DataType::float16 ? "F16" : "BF16";
  return *std::find_if(stored_types().begin(), stored_types().end(),
                       [&](const StoredType& stored) { return stored.safetensors == name; });
}

std::optional<std::uint64_t> byte_count(const Entries& entries, std::string_view key) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return {};
  const std::string_view digits = entry->second;
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size())
    fail("the {} of its external data is \"{}\", which is not a count of bytes", key, digits);
  return count;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// Links are followed, so that none can lead out. A model that is a link itself has two folders: a download cache
// keeps the names in one, and the contents in the other.
fs::path confined(std::string_view location, const fs::path& model) {
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path named = resolved(model.parent_path()), real = resolved(model).parent_path();
  if (relative.is_relative() && !is_inside(relative, "..") && location.find('\0') == std::string_view::npos) {
    std::error_code ignored;
    fs::path path = resolved((fs::exists(named / relative, ignored) ? named : real) / relative);
    if (is_inside(path, named) || is_inside(path, real)) return path;
  }
  fail("its external data, \"{}\", must be inside the model's folder", location);
}

// The offset and length of a tensor's part of a file of `size` bytes.
std::pair<std::uint64_t, std::uint64_t> external_part(const TensorProto& proto, std::string_view location,
                                                      std::uint64_t size) {
  const std::uint64_t offset = byte_count(proto.external, "offset").value_or(0);
  const std::uint64_t length = byte_count(proto.external, "length").value_or(size - std::min(offset, size));
  if (offset > size || length > size - offset) {
    fail("its data runs past the {} bytes of \"{}\": that file is cut short or belongs to another model", size,
         location);
  }
  return {offset, length};
}

std::string external_bytes(const TensorProto& proto, std::string_view location, const fs::path& model) {
  const fs::path path = confined(location, model);
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (error) fail("cannot read its external data, \"{}\": {}", location, error.message());
  const auto [offset, length] = external_part(proto, location, size);
  std::string bytes(length, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), static_cast<std::streamsize>(length)))
    fail("cannot read its external data, \"{}\"", location);
  return bytes;
}

Tensor from_bytes(const TensorProto& proto, std::string_view bytes) {
  const StoredType& stored = stored_type_for(proto.type);
  const auto count = static_cast<std::size_t>(product(proto.dims));
  if (bytes.size() % stored.size != 0 || bytes.size() / stored.size != count) {
    fail("{}{} needs {} elements of {} bytes, but its data has {} bytes", type_name(proto.type), proto.dims, count,
         stored.size, bytes.size());
  }
  return decode_elements(stored, proto.dims, bytes);
}

template <class Number>
Tensor from_list(const TensorProto& proto, const std::vector<Number>& list) {
  if (std::ssize(list) != product(proto.dims)) {
    fail("{}{} needs {} elements, but it has {}", type_name(proto.type), proto.dims, product(proto.dims), list.size());
  }
  if (!is_half(proto.type)) return tensor(list, proto.dims).cast(dtype_for(proto.type));
  const std::vector<std::uint16_t> bits(list.begin(), list.end());
  return from_bytes(proto, {reinterpret_cast<const char*>(bits.data()), bits.size() * sizeof bits[0]});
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

DType dtype_for(DataType type) {
  if (is_half(type)) return float32;
  const DataType* found = std::find(std::begin(kDataTypes), std::end(kDataTypes), type);
  if (found == std::end(kDataTypes)) fail("the type {} is not supported", type_name(type));
  return kAllTypes[found - kDataTypes];
}

DataType data_type_for(DType dtype) { return kDataTypes[index_of(dtype)]; }

Tensor read_tensor(const TensorProto& proto, const std::optional<fs::path>& model,
                   const std::map<std::string, std::string_view>& supplied) {
  const DType dtype = dtype_for(proto.type);
  if (std::any_of(proto.dims.begin(), proto.dims.end(), [](Dim size) { return size < 0; }))
    fail("its shape has a negative size");
  if (proto.is_external) {
    const auto entry = proto.external.find("location");
    if (entry == proto.external.end()) fail("its external data has no location");
    const std::string location(entry->second);
    if (const auto file = supplied.find(location); file != supplied.end()) {
      const auto [offset, length] = external_part(proto, location, file->second.size());
      return from_bytes(proto, file->second.substr(offset, length));
    }
    if (!model) {
      fail("its data is in another file, \"{}\": read the model with load_onnx(), or put that in external_data",
           location);
    }
    return from_bytes(proto, external_bytes(proto, location, *model));
  }
  if (!proto.raw.empty()) return from_bytes(proto, proto.raw);
  return is_float(dtype) && !is_half(proto.type) ? from_list(proto, proto.numbers) : from_list(proto, proto.integers);
}

}  // namespace spool::detail::onnx
