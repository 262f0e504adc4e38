#include "tensors/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "json/writing.hpp"
#include "tensor/dims.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"
#include "tensors/json_tensor.hpp"

namespace spool::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are copied to and from files as they are");

// In the order of DType.
constexpr std::string_view kTypeCodes[kTypeCount] = {"F32", "F64", "I32", "I64", "BOOL"};

using HeaderLength = std::uint64_t;

DType read_type_code(Json json) {
  const auto* code = std::find(std::begin(kTypeCodes), std::end(kTypeCodes), json.string());
  if (code == std::end(kTypeCodes)) json.mismatch("F32, F64, I32, I64 or BOOL");
  return kAllTypes[code - kTypeCodes];
}

Tensor decode_tensor(Json entry, std::string_view data) {
  const DType dtype = read_field(entry, "dtype", read_type_code);
  const Shape shape = read_field(entry, "shape", read_shape);
  const Shape range = read_field(entry, "data_offsets", read_shape);
  if (range.size() != 2 || range[0] > range[1] || std::cmp_greater(range[1], data.size())) {
    fail("its bytes {} are not among the {} that the file has", range, data.size());
  }
  const std::string_view bytes = data.substr(range[0], range[1] - range[0]);
  if (bytes.size() != byte_size(make_abstract(dtype, shape))) {
    fail("{} bytes do not make a {}", bytes.size(), describe(dtype, shape));
  }
  Tensor tensor = allocate(dtype, shape);
  if (dtype == boolean) {
    std::transform(bytes.begin(), bytes.end(), elements<bool>(tensor), [](char byte) { return byte != 0; });
  } else {
    std::copy(bytes.begin(), bytes.end(), elements<char>(tensor));
  }
  return tensor;
}

}  // namespace

std::string encode_safetensors(const NamedTensors& tensors) {
  // With the widest elements first and a padded header, every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::stable_sort(ordered.begin(), ordered.end(),
                   [](const auto& a, const auto& b) { return size_of(a.second.dtype()) > size_of(b.second.dtype()); });
  std::vector<std::string> entries;
  std::size_t size = 0;
  for (const auto& [name, tensor] : ordered) {
    entries.push_back(text(R"({}: {{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})", json_of(name),
                           kTypeCodes[index_of(tensor.dtype())], tensor.shape(), size, size + byte_size(tensor)));
    size += byte_size(tensor);
  }
  std::string header = '{' + join(entries) + '}';
  header.append(-header.size() % sizeof(double), ' ');

  const HeaderLength length = header.size();
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  bytes.reserve(sizeof length + length + size);
  bytes += header;
  for (const auto& [name, tensor] : ordered) bytes.append(elements<char>(tensor.contiguous()), byte_size(tensor));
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
