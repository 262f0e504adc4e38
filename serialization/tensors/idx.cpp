// The IDX format: two zero bytes, a type, a rank, the sizes and the elements, all big-endian.
#include <algorithm>
#include <spool/data.hpp>

#include "files/compression.hpp"
#include "files/limits.hpp"
#include "json/document.hpp"
#include "tensor/dims.hpp"
#include "tensors/raw_array.hpp"

namespace spool {

using namespace detail;
namespace fs = std::filesystem;

namespace {

constexpr std::size_t kWord = 4;
constexpr std::size_t kMaxHeaderLength = kWord + kWord * UINT8_MAX;

struct IdxHeader {
  StoredArray array;
  std::size_t size;
};

IdxHeader read_header(std::string_view bytes) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]); };
  const std::span<const StoredType> types = stored_types();
  const bool marked = bytes.size() >= kWord && byte(0) == 0 && byte(1) == 0 && byte(2) != 0;
  const auto type =
      std::find_if(types.begin(), types.end(), [&](auto& known) { return marked && known.idx == byte(2); });
  if (type == types.end()) fail("this is not an IDX file");
  IdxHeader header{{.type = &*type, .big_endian = true}, kWord + kWord * byte(3)};
  if (bytes.size() < header.size) fail("the file ends inside its header");
  for (std::size_t at = kWord; at < header.size; at += kWord) {
    header.array.shape.push_back(Dim{byte(at)} << 24 | byte(at + 1) << 16 | byte(at + 2) << 8 | byte(at + 3));
  }
  return header;
}

Tensor decode_gzipped_idx(const FileBytes& file) {
  const auto [array, header_size] = read_header(inflated_start(file, CompressedFormat::gzip, kMaxHeaderLength));
  MemoryBudget().add(array.bytes_in_memory());
  const std::uint64_t size = header_size + product(array.shape) * array.type->size;
  check_inflated_size(file, CompressedFormat::gzip, size);
  ByteStream stream = inflating(file, CompressedFormat::gzip, size);
  stream.take(header_size);
  return array.read(stream);
}

Tensor decode_idx(const FileBytes& file) {
  if (is_gzipped(file)) return decode_gzipped_idx(file);
  const auto [array, header_size] = read_header(file.part(0, kMaxHeaderLength).copy());
  ByteStream stream = file.part(header_size).stream();
  return array.read(stream);
}

}  // namespace

Tensor load_idx(const fs::path& path) {
  const fs::path gzipped = fs::path(path) += ".gz";
  std::error_code ignored;
  const fs::path& found = !fs::exists(path, ignored) && fs::exists(gzipped, ignored) ? gzipped : path;
  const FileBytes file = FileBytes::open(found);
  return within(found.string(), [&] { return decode_idx(file); });
}

Tensor from_idx(std::string_view bytes) { return decode_idx(FileBytes(bytes)); }

}  // namespace spool
