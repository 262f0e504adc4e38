#include "idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

constexpr std::uint8_t kUnsignedBytes = 0x08;
constexpr std::size_t kChunkBytes = 1 << 20;

// zlib passes a file that is not gzipped through as it is.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(name_.c_str(), "rb"), gzclose) {
    if (!file_) fail(std::string("cannot be opened: ") + std::strerror(errno));
  }

  [[noreturn]] void fail(const std::string& reason) const { throw std::runtime_error(name_ + " " + reason); }

  // Grows with what is really there, so that a false header cannot claim the memory.
  std::vector<std::uint8_t> read(std::size_t count) {
    std::vector<std::uint8_t> bytes;
    while (bytes.size() < count) {
      const std::size_t start = bytes.size();
      const std::size_t wanted = std::min(kChunkBytes, count - start);
      bytes.resize(start + wanted);
      if (read_some(&bytes[start], wanted) < wanted) fail("ends too early");
    }
    return bytes;
  }

  // Reading past the last byte is also what makes zlib verify the checksum.
  void expect_end() {
    std::uint8_t extra = 0;
    if (read_some(&extra, 1) != 0) fail("has more data than its header declares");
  }

 private:
  std::size_t read_some(std::uint8_t* into, std::size_t count) {
    const int got = gzread(file_.get(), into, static_cast<unsigned>(count));
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_BUF_ERROR) fail("ends too early");
    if (code == Z_ERRNO) fail(std::string("cannot be read: ") + std::strerror(errno));
    if (got < 0) fail("has damaged gzip data");
    return static_cast<std::size_t>(got);
  }

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

std::filesystem::path plain_or_gzipped(const std::filesystem::path& path) {
  for (const std::string& candidate : {path.string(), path.string() + ".gz"}) {
    if (std::filesystem::exists(candidate)) return candidate;
  }
  throw std::runtime_error(path.string() + " is missing, with or without .gz");
}

}  // namespace

IdxArray read_idx(const std::filesystem::path& path, int rank) {
  Reader reader(plain_or_gzipped(path));
  const std::vector<std::uint8_t> magic = reader.read(4);
  if (magic[0] != 0 || magic[1] != 0 || magic[2] != kUnsignedBytes) reader.fail("is not an IDX file of unsigned bytes");
  if (magic[3] != rank) reader.fail("has rank " + std::to_string(magic[3]) + ", not " + std::to_string(rank));

  IdxArray array;
  std::int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    std::int64_t size = 0;
    for (const std::uint8_t byte : reader.read(4)) size = size << 8 | byte;
    if (size != 0 && count > std::numeric_limits<std::int64_t>::max() / size) reader.fail("declares too many elements");
    count *= size;
    array.shape.push_back(size);
  }
  array.bytes = reader.read(static_cast<std::size_t>(count));
  reader.expect_end();
  return array;
}
