#include "files/compression.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr int kRawDeflate = -MAX_WBITS;
constexpr int kGzip = MAX_WBITS + 16;
constexpr std::string_view kGzipMagic = "\x1F\x8B";
// zlib counts in 32 bits, so it gets a piece at a time.
constexpr std::size_t kZlibChunk = 1 << 18;

class Inflater {
 public:
  Inflater(FileBytes packed, CompressedFormat compression) : packed_(std::move(packed)), compression_(compression) {
    if (inflateInit2(&stream_, compression == CompressedFormat::gzip ? kGzip : kRawDeflate) != Z_OK)
      throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// Returns the count, which is less than was asked for only at the end.
  std::size_t read(std::span<char> into) {
    std::size_t count = 0;
    while (count < into.size() && !ended_) count += step(into.subspan(count));
    return count;
  }

 private:
  std::size_t step(std::span<char> into) {
    if (stream_.avail_in == 0) {
      // The first chunks are small, because some callers read only a header.
      input_ = packed_.part(offered_, std::clamp<std::uint64_t>(offered_, 1 << 10, kZlibChunk)).copy();
      offered_ += input_.size();
      stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
      stream_.avail_in = input_.size();
    }
    const std::size_t room = std::min(into.size(), kZlibChunk);
    stream_.next_out = reinterpret_cast<Bytef*>(into.data());
    stream_.avail_out = room;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_STREAM_END) {
      // A gzip file may be several, end to end.
      ended_ = compression_ != CompressedFormat::gzip || !is_gzipped(packed_.part(offered_ - stream_.avail_in));
      if (!ended_) inflateReset(&stream_);
    } else if (status != Z_OK) {
      fail("its compressed data is {}", status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
    return room - stream_.avail_out;
  }

  FileBytes packed_;
  CompressedFormat compression_;
  z_stream stream_{};
  std::string input_;
  std::uint64_t offered_ = 0;
  bool ended_ = false;
};

[[noreturn]] void fail_holds_less(std::uint64_t size) {
  fail("it is cut short: it holds less than the {} bytes that its header declares", size);
}

}  // namespace

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t before) {
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string deflated(std::string_view bytes) {
  constexpr int kDefaultMemLevel = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kRawDeflate, kDefaultMemLevel, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> guard(&stream, deflateEnd);
  std::string out;
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const std::size_t offered = std::min(bytes.size(), kZlibChunk);
    out.resize(out.size() + kZlibChunk);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(out.data() + out.size() - kZlibChunk);
    stream.avail_out = kZlibChunk;
    status = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    out.erase(out.size() - stream.avail_out);
  }
  return out;
}

bool is_gzipped(const FileBytes& file) { return file.starts_with(kGzipMagic); }

std::string inflated_start(const FileBytes& packed, CompressedFormat compression, std::size_t max_bytes) {
  std::string bytes(max_bytes, '\0');
  bytes.resize(Inflater(packed, compression).read(bytes));
  return bytes;
}

ByteStream inflating(const FileBytes& packed, CompressedFormat compression, std::uint64_t size) {
  return {size, [inflater = std::make_shared<Inflater>(packed, compression), size](std::span<char> into, bool last) {
            if (inflater->read(into) < into.size()) fail_holds_less(size);
            // Reading on to the end also verifies a gzip file's checksum.
            char extra = 0;
            if (last && inflater->read({&extra, 1}) > 0) fail("it has more data than its header declares");
          }};
}

void check_inflated_size(const FileBytes& packed, CompressedFormat compression, std::uint64_t size) {
  constexpr std::uint64_t kMaxRatio = 1032;  // A match of 258 bytes takes at least two bits.
  constexpr std::uint64_t kMaxUncheckedSize = 64 << 20;
  if (size / kMaxRatio > packed.size()) fail_holds_less(size);
  if (size <= kMaxUncheckedSize || size / 2 <= packed.size()) return;
  std::string piece(kZlibChunk, '\0');
  for (ByteStream trial = inflating(packed, compression, size); trial.left() > 0;) {
    trial.read({piece.data(), std::min<std::size_t>(piece.size(), trial.left())});
  }
}

}  // namespace spool::detail
