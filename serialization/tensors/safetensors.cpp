#include "tensors/safetensors.hpp"

#include <algorithm>
#include <cstring>

#include "json/writing.hpp"
#include "tensor/dims.hpp"
#include "tensor/storage.hpp"
#include "tensors/json_tensor.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail {
namespace {

using HeaderLength = std::uint64_t;

StoredType read_type(Json json) {
  std::vector<std::string> known;
  for (const StoredType& type : stored_types()) {
    if (type.safetensors == json.string()) return type;
    known.emplace_back(type.safetensors);
  }
  json.mismatch("one of " + join(known));
}

Tensor decode_tensor(Json entry, std::string_view data) {
  const StoredType type = read_field(entry, "dtype", read_type);
  const Shape shape = read_field(entry, "shape", read_shape);
  const Shape range = read_field(entry, "data_offsets", read_shape);
  if (range.size() != 2 || range[0] > range[1] || std::cmp_greater(range[1], data.size())) {
    fail("its bytes {} are not among the {} that the file has", range, data.size());
  }
  return decode_elements(type, shape, data.substr(range[0], range[1] - range[0]));
}

}  // namespace

std::string encode_safetensors(const NamedTensors& tensors) {
  // With the widest elements first and a padded header, every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    const std::size_t a_width = size_of(a.second.dtype()), b_width = size_of(b.second.dtype());
    return a_width != b_width ? a_width > b_width : a.first < b.first;
  });
  std::vector<std::string> entries;
  std::size_t size = 0;
  for (const auto& [name, tensor] : ordered) {
    entries.push_back(text(R"({}: {{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})", json_of(name),
                           stored_type(tensor.dtype()).safetensors, tensor.shape(), size, size + byte_size(tensor)));
    size += byte_size(tensor);
  }
  std::string header = '{' + join(entries) + '}';
  header.append(-header.size() % sizeof(double), ' ');

  const HeaderLength length = header.size();
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  bytes.reserve(sizeof length + length + size);
  bytes += header;
  for (const auto& [name, tensor] : ordered) append_bytes(bytes, tensor);
  return bytes;
}

NamedTensors decode_safetensors(std::string_view bytes) {
  HeaderLength length = 0;
  if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
  if (length == 0 || length > bytes.size() - sizeof length) fail("it is cut short, or is not a safetensors file");
  const JsonDocument header(bytes.substr(sizeof length, length));
  NamedTensors tensors;
  for (const Json::Member entry : header.root().members()) {
    if (entry.key == kSafetensorsMetadata) continue;
    tensors.emplace(entry.key, within(text("tensor \"{}\"", entry.key), [&] {
                      return decode_tensor(entry.value, bytes.substr(sizeof length + length));
                    }));
  }
  return tensors;
}

}  // namespace spool::detail
