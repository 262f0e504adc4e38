// The IDX format: two zero bytes, a type, a rank, the sizes and the elements, all big-endian.
#include <algorithm>
#include <spool/data.hpp>

#include "files/compression.hpp"
#include "files/files.hpp"
#include "json/document.hpp"
#include "tensor/dims.hpp"
#include "tensors/raw_array.hpp"

namespace spool {

using namespace detail;
namespace fs = std::filesystem;

namespace {

constexpr std::size_t kWord = 4;
constexpr std::size_t kLongestHeader = kWord + kWord * UINT8_MAX;

struct IdxHeader {
  const StoredType* type;
  Shape shape;
  std::size_t size;
};

IdxHeader read_header(std::string_view bytes) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]); };
  const std::span<const StoredType> types = stored_types();
  const bool marked = bytes.size() >= kWord && byte(0) == 0 && byte(1) == 0 && byte(2) != 0;
  const auto type =
      std::find_if(types.begin(), types.end(), [&](auto& known) { return marked && known.idx == byte(2); });
  if (type == types.end()) fail("this is not an IDX file");
  IdxHeader header{&*type, {}, kWord + kWord * byte(3)};
  if (bytes.size() < header.size) fail("the file ends inside its header");
  for (std::size_t at = kWord; at < header.size; at += kWord) {
    header.shape.push_back(Dim{byte(at)} << 24 | byte(at + 1) << 16 | byte(at + 2) << 8 | byte(at + 3));
  }
  return header;
}

Tensor decode_idx(std::string bytes) {
  const bool packed = is_gzipped(bytes);
  const IdxHeader header = packed ? read_header(gunzipped(bytes, kLongestHeader)) : read_header(bytes);
  const auto data_size =
      static_cast<std::size_t>(product({product(header.shape), static_cast<Dim>(header.type->size)}));
  if (packed) bytes = gunzipped(bytes, header.size + data_size + 1);
  if (bytes.size() > header.size + data_size) fail("it has more data than its header declares");
  return decode_elements(*header.type, header.shape, std::string_view(bytes).substr(header.size), true);
}

}  // namespace

Tensor load_idx(const fs::path& path) {
  const fs::path gzipped = path.native() + ".gz";
  std::error_code ignored;
  const fs::path& found = !fs::exists(path, ignored) && fs::exists(gzipped, ignored) ? gzipped : path;
  std::string bytes = read_file(found);
  return within(found.native(), [&] { return decode_idx(std::move(bytes)); });
}

}  // namespace spool
