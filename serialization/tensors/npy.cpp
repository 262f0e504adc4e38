#include "tensors/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <spool/data.hpp>

#include "files/atomic_write.hpp"
#include "files/limits.hpp"
#include "json/document.hpp"
#include "tensor/dims.hpp"
#include "tensors/raw_array.hpp"

namespace spool {
namespace detail {
namespace {

std::string_view without_leading(std::string_view characters, std::string_view unwanted) {
  return characters.substr(std::min(characters.find_first_not_of(unwanted), characters.size()));
}

// The rest of the dictionary, from the value of `key` on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t at = dictionary.find(key);
  if (at == std::string_view::npos) fail("the header has no '{}'", key);
  return without_leading(dictionary.substr(at + key.size()), "'\": \t\r\n");
}

Shape parse_tuple(std::string_view tuple) {
  if (!tuple.starts_with('(')) fail("the header's shape is not a tuple");
  Shape shape;
  tuple.remove_prefix(1);
  // Python 2 wrote an L after each size.
  while (!(tuple = without_leading(tuple, "L, \t\r\n")).starts_with(')')) {
    Dim size = 0;
    const auto [end, error] = std::from_chars(tuple.data(), tuple.data() + tuple.size(), size);
    if (error != std::errc() || size < 0) fail("the header's shape is not a tuple of sizes");
    shape.push_back(size);
    require_within(&FileLimits::rank, std::ssize(shape), "the array");
    tuple.remove_prefix(end - tuple.data());
  }
  return shape;
}

std::string read_dictionary(ByteStream& file) {
  const std::string magic = file.take(kNpyMagic.size());
  if (magic.starts_with("PK")) fail("this is an .npz archive: save each array with numpy.save");
  if (magic != kNpyMagic) fail("this is not an .npy file");
  const auto take = [&](std::size_t count) {
    // Only a structured type, which is refused anyway, makes for a long header.
    constexpr std::size_t kMaxLength = 1 << 20;
    if (count > file.left()) fail("the file ends inside its header");
    if (count > kMaxLength) fail("its header of {} bytes is too long for an array of numbers", count);
    return file.take(count);
  };
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported, only 1 to 3", version);
  std::uint32_t length = 0;
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return take(length);
}

// `name` is like "<f4".
const StoredType& numpy_type(std::string_view name, NarrowTypes narrow) {
  const std::string_view code = without_leading(name, "<>|=");
  if (code.starts_with('O')) {
    fail("the type '{}' holds pickled Python objects, which are never loaded: save numbers, as from astype(float)",
         name);
  }
  for (const StoredType& type : stored_types(narrow)) {
    if (!code.empty() && type.numpy == code) return type;
  }
  fail("the type '{}' is not supported, only booleans, integers and floats of up to 64 bits", name);
}

Tensor decode_npy(const FileBytes& file, NarrowTypes narrow) {
  ByteStream stream = file.stream();
  return read_npy_header(stream, narrow).read(stream);
}

}  // namespace

StoredArray read_npy_header(ByteStream& file, NarrowTypes narrow) {
  const std::string dictionary = read_dictionary(file);
  const std::string_view type = value_of(dictionary, "descr");
  if (type.starts_with('[')) fail("structured arrays are not supported: save one field at a time");
  const std::string_view order = value_of(dictionary, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    fail("the header's fortran_order is not True or False");
  StoredArray array{&numpy_type(type.substr(0, type.find_first_of("'\"")), narrow),
                    parse_tuple(value_of(dictionary, "shape")), type.starts_with('>'), order.starts_with("True")};
  array.check_fills(file.left());
  return array;
}

Contents encode_npy(const Tensor& tensor) {
  check_concrete(tensor);
  if (stored_type(tensor.dtype()).numpy.empty())
    fail("NumPy has no {}: save it as safetensors, or cast it to float32", tensor.dtype());
  std::vector<std::string> sizes;
  for (const Dim size : tensor.shape()) sizes.push_back(to_text(size));
  std::string dictionary =
      text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(tensor.dtype()) == 1 ? "|" : "<",
           stored_type(tensor.dtype()).numpy, join(sizes), sizes.size() == 1 ? "," : "");
  // Spaces and a line end bring the elements to an aligned offset.
  constexpr std::size_t kAlignment = 64;
  std::string file = std::string(kNpyMagic) + '\1' + '\0';
  std::uint16_t length = 0;
  dictionary.append(-(file.size() + sizeof length + dictionary.size() + 1) % kAlignment, ' ') += '\n';
  if (dictionary.size() > UINT16_MAX) fail("rank {} is too high for an .npy file", tensor.rank());
  length = dictionary.size();
  file.append(reinterpret_cast<const char*>(&length), sizeof length).append(dictionary);
  return Contents(file).append(elements_of(tensor));
}

}  // namespace detail

void save_npy(const Tensor& tensor, const std::filesystem::path& path) {
  detail::write_file(path, detail::within("cannot write " + path.string(), [&] { return detail::encode_npy(tensor); }));
}

Tensor load_npy(const std::filesystem::path& path, NarrowTypes narrow) {
  const auto file = detail::FileBytes::open(path);
  return detail::within(path.string(), [&] { return detail::decode_npy(file, narrow); });
}

Tensor from_npy(std::string_view bytes, NarrowTypes narrow) {
  return detail::decode_npy(detail::FileBytes(bytes), narrow);
}

}  // namespace spool
