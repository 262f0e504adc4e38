#include "files/compression.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr int kBare = -MAX_WBITS;
constexpr int kGzip = MAX_WBITS + 16;

using StreamGuard = std::unique_ptr<z_stream, int (*)(z_stream*)>;

// zlib counts in 32 bits, so it gets a piece at a time. The output grows with what is really there, so that a false
// size in a header cannot claim the memory.
template <class Step>
int pump(z_stream& stream, std::string_view& in, std::string& out, const Step& step) {
  constexpr std::size_t kPiece = 1 << 18;
  const std::size_t offered = std::min(in.size(), kPiece);
  out.resize(out.size() + kPiece);
  stream.next_in = reinterpret_cast<const Bytef*>(in.data());
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<Bytef*>(out.data() + out.size() - kPiece);
  stream.avail_out = kPiece;
  const int status = step(offered == in.size());
  in.remove_prefix(offered - stream.avail_in);
  out.resize(out.size() - stream.avail_out);
  return status;
}

// Stops early once it has more than `most` bytes.
std::string expand(std::string_view in, int format, std::size_t most) {
  z_stream stream{};
  if (inflateInit2(&stream, format) != Z_OK) throw std::bad_alloc();
  const StreamGuard guard(&stream, inflateEnd);
  std::string out;
  while (out.size() <= most) {
    const int status = pump(stream, in, out, [&](bool) { return inflate(&stream, Z_NO_FLUSH); });
    if (status == Z_STREAM_END) {
      if (format != kGzip || !is_gzipped(in)) break;
      inflateReset(&stream);  // A gzip file may be several, end to end.
    } else if (status != Z_OK) {
      fail("its compressed data is {}", status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
  return out;
}

}  // namespace

std::uint32_t crc32_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string deflated(std::string_view bytes) {
  constexpr int kUsualMemory = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kBare, kUsualMemory, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const StreamGuard guard(&stream, deflateEnd);
  std::string out;
  const auto step = [&](bool last) { return deflate(&stream, last ? Z_FINISH : Z_NO_FLUSH); };
  while (pump(stream, bytes, out, step) != Z_STREAM_END) continue;
  return out;
}

std::string inflated(std::string_view stream, std::size_t most) {
  std::string bytes = expand(stream, kBare, most);
  if (bytes.size() > most) fail("it holds more than the {} bytes that it declares", most);
  return bytes;
}

bool is_gzipped(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

std::string gunzipped(std::string_view file, std::size_t most) {
  std::string bytes = expand(file, kGzip, most);
  bytes.resize(std::min(bytes.size(), most));
  return bytes;
}

}  // namespace spool::detail
