#include "files/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <istream>
#include <spool/data.hpp>
#include <utility>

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

void fail_errno(std::string_view action, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.native(), reason);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

InputFile::InputFile(fs::path path) : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status {};
  if (descriptor() < 0 || ::fstat(descriptor(), &status) != 0) fail_errno("read", path_);
  if (!S_ISREG(status.st_mode)) return;
  require_within(&FileLimits::memory, status.st_size, path_.native());
  size_ = status.st_size;
}

std::string InputFile::read_all() const {
  std::string contents = read_to_end(path_.native(), size_, [&](char* into, std::size_t max_bytes) {
    for (;;) {
      if (const ssize_t count = ::read(descriptor(), into, max_bytes); count >= 0) return count;
      if (errno != EINTR) fail_errno("read", path_);
    }
  });
  // Files under /sys report a size larger than their contents. So a short read is an error only if the size has
  // changed.
  struct stat now {};
  if (contents.size() < size_ && ::fstat(descriptor(), &now) == 0 && std::cmp_not_equal(now.st_size, size_)) {
    fail("cannot read {}: the file shrank while it was read", path_.native());
  }
  return contents;
}

std::string read_file(const fs::path& path) { return InputFile(path).read_all(); }

fs::path resolved(const fs::path& path) {
  constexpr int kMaxLinks = 40;  // As Linux has it.
  std::error_code error, ignored;
  fs::path result = fs::absolute(path, error);
  for (int links = 0; !error; ++links) {
    result = fs::weakly_canonical(result, error);
    if (error) break;
    // weakly_canonical() does not follow a link whose target does not exist.
    if (!fs::is_symlink(result, ignored)) return result;
    result = result.parent_path() / fs::read_symlink(result, error);
    if (links == kMaxLinks) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  }
  fail("cannot find \"{}\": {}", path.native(), error.message());
}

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
