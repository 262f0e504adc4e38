// NumPy's .npy format: a magic string, a version, a Python dictionary that gives the type and shape, and the elements.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <spool/io.hpp>

#include "files/files.hpp"
#include "json/document.hpp"
#include "tensor/dims.hpp"
#include "tensor/storage.hpp"

namespace spool {
namespace detail {
namespace {

struct Array {
  /// Such as "<f4".
  std::string_view type;
  bool fortran_order;
  Shape shape;
  std::string_view bytes;
};

std::string_view without_leading(std::string_view characters, std::string_view unwanted) {
  return characters.substr(std::min(characters.find_first_not_of(unwanted), characters.size()));
}

// The rest of the dictionary, from the value of `key` on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t at = dictionary.find(key);
  if (at == std::string_view::npos) fail("the header has no '{}'", key);
  return without_leading(dictionary.substr(at + key.size()), "'\": ");
}

Shape parse_tuple(std::string_view tuple) {
  if (!tuple.starts_with('(')) fail("the header's shape is not a tuple");
  Shape shape;
  tuple.remove_prefix(1);
  // Python 2 wrote an L after each size.
  while (!(tuple = without_leading(tuple, "L, ")).starts_with(')')) {
    Dim size = 0;
    const auto [end, error] = std::from_chars(tuple.data(), tuple.data() + tuple.size(), size);
    if (error != std::errc() || size < 0) fail("the header's shape is not a tuple of sizes");
    shape.push_back(size);
    tuple.remove_prefix(end - tuple.data());
  }
  return shape;
}

Array parse_array(std::string_view file) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  if (file.starts_with("PK")) fail("this is an .npz archive: save each array with numpy.save");
  if (!file.starts_with(kMagic)) fail("this is not an .npy file");
  const auto take = [&](std::size_t count) {
    if (count > file.size()) fail("the file ends inside its header");
    return std::exchange(file, file.substr(count)).substr(0, count);
  };
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported, only 1 to 3", version);
  std::uint32_t length = 0;
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view dictionary = take(length);

  const std::string_view type = value_of(dictionary, "descr");
  if (type.starts_with('[')) fail("structured arrays are not supported: save one field at a time");
  const std::string_view order = value_of(dictionary, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    fail("the header's fortran_order is not True or False");
  return {type.substr(0, type.find_first_of("'\"")), order.starts_with("True"),
          parse_tuple(value_of(dictionary, "shape")), file};
}

struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    const int exponent = bits >> 10 & 0x1F;
    const auto fraction = static_cast<float>(bits & 0x3FF);
    const float magnitude = exponent == 0      ? std::ldexp(fraction, -24)
                            : exponent != 0x1F ? std::ldexp(fraction + 1024, exponent - 25)
                            : fraction == 0    ? INFINITY
                                               : NAN;
    return bits >> 15 ? -magnitude : magnitude;
  }
};

template <class Stored, Element T>
Tensor decode(const Array& array) {
  const auto count = static_cast<std::size_t>(product(array.shape));
  if (array.bytes.size() % sizeof(Stored) != 0 || array.bytes.size() / sizeof(Stored) != count) {
    fail("shape {} needs {} elements of {} bytes, but {} bytes follow the header", array.shape, count, sizeof(Stored),
         array.bytes.size());
  }
  Shape stored_shape = array.shape;
  Axes order = axis_range(0, std::ssize(array.shape));
  if (array.fortran_order) {
    std::reverse(stored_shape.begin(), stored_shape.end());
    std::reverse(order.begin(), order.end());
  }
  const Tensor tensor = allocate(dtype_of<T>, stored_shape);
  T* values = elements<T>(tensor);
  const bool swapped = array.type.starts_with(std::endian::native == std::endian::little ? '>' : '<');
  for (std::size_t i = 0; i < count; ++i) {
    std::array<char, sizeof(Stored)> bytes;
    std::memcpy(bytes.data(), array.bytes.data() + i * sizeof(Stored), sizeof(Stored));
    if (swapped) std::reverse(bytes.begin(), bytes.end());
    const auto value = std::bit_cast<Stored>(bytes);
    if constexpr (std::is_same_v<Stored, std::uint64_t>) {
      if (!std::in_range<T>(value)) fail("element {} is {}, which does not fit int64", i, value);
    }
    values[i] = static_cast<T>(value);  // NOLINT(bugprone-signed-char-misuse): an int8 is a number
  }
  return array.fortran_order ? tensor.transposed(order).clone() : tensor;
}

constexpr std::pair<std::string_view, Tensor (*)(const Array&)> kDecoders[] = {
    {"f2", decode<Half, float>},
    {"f4", decode<float, float>},
    {"f8", decode<double, double>},
    {"i1", decode<std::int8_t, std::int32_t>},
    {"i2", decode<std::int16_t, std::int32_t>},
    {"i4", decode<std::int32_t, std::int32_t>},
    {"i8", decode<std::int64_t, std::int64_t>},
    {"u1", decode<std::uint8_t, std::int32_t>},
    {"u2", decode<std::uint16_t, std::int32_t>},
    {"u4", decode<std::uint32_t, std::int64_t>},
    {"u8", decode<std::uint64_t, std::int64_t>},
    {"b1", decode<std::uint8_t, bool>},
};

Tensor decode_npy(std::string_view file) {
  const Array array = parse_array(file);
  for (const auto& [code, decoder] : kDecoders) {
    if (code == without_leading(array.type, "<>|=")) return decoder(array);
  }
  fail("the type '{}' is not supported, only booleans, integers and floats of up to 64 bits", array.type);
}

}  // namespace
}  // namespace detail

Tensor load_npy(const std::filesystem::path& path) {
  const std::string file = detail::read_file(path);
  return detail::within(path.native(), [&] { return detail::decode_npy(file); });
}

}  // namespace spool
