#include "files/files.hpp"

#include <istream>
#include <spool/data.hpp>

#include "files/limits.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

namespace fs = std::filesystem;

namespace {

// Calls `read(into, max_bytes)` until it gives no more bytes.
template <class Read>
std::string read_to_end(std::string_view name, std::size_t expected, const Read& read) {
  constexpr std::size_t kPiece = 1 << 16;
  std::string contents, piece(kPiece, '\0');
  contents.reserve(expected);
  while (const std::size_t count = read(piece.data(), kPiece)) {
    require_within(&FileLimits::memory, std::ssize(contents) + static_cast<std::int64_t>(count), name);
    contents.append(piece, 0, count);
  }
  return contents;
}

}  // namespace

InputFile::InputFile(const fs::path& path)
    : name_(path.string()), file_(OpenFile::to_read(path)), size_(file_.size().value_or(0)) {
  require_within(&FileLimits::memory, static_cast<std::int64_t>(size_), name_);
}

std::string InputFile::read_all() const {
  std::string contents = read_to_end(name_, size_, [&](char* into, std::size_t max_bytes) {
    try {
      return file_.read({into, max_bytes});
    } catch (const Error& cause) {
      fail("cannot read {}: {}", name_, cause.what());
    }
  });
  // Files under /sys report a size larger than their contents. So a short read is an error only if the size has
  // changed.
  if (contents.size() < size_ && file_.size() != size_)
    fail("cannot read {}: the file shrank while it was read", name_);
  return contents;
}

std::string read_file(const fs::path& path) { return InputFile(path).read_all(); }

}  // namespace spool::detail

std::string spool::read_stream(std::istream& stream) {
  if (!stream) detail::fail("cannot read the stream: it has failed, or was never opened");
  // Through its buffer, because a stream that throws on failbit would do so at the end of the data.
  return detail::read_to_end("the stream", 0, [&](char* into, std::size_t max_bytes) {
    try {
      return stream.rdbuf()->sgetn(into, static_cast<std::streamsize>(max_bytes));
    } catch (const std::ios_base::failure& failure) {
      detail::fail("cannot read the stream: {}", failure.what());
    }
  });
}
