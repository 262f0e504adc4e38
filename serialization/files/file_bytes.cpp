#include "files/file_bytes.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "files/files.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

void ByteStream::read(std::span<char> into) {
  if (into.size() > left_) fail("it is cut short");
  if (into.empty()) return;
  left_ -= into.size();
  fill_(into, left_ == 0);
}

std::string ByteStream::take(std::uint64_t max_bytes) {
  std::string bytes(std::min(max_bytes, left_), '\0');
  read(bytes);
  return bytes;
}

FileBytes FileBytes::open(const std::filesystem::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  if (file->size() > 0) return {file, file->descriptor(), file->size()};
  const auto contents = std::make_shared<const std::string>(file->read_all());
  FileBytes bytes(*contents);
  bytes.owner_ = contents;
  return bytes;
}

FileBytes FileBytes::part(std::uint64_t offset, std::uint64_t max_bytes) const {
  FileBytes result = *this;
  offset = std::min(offset, size_);
  result.start_ += offset;
  result.size_ = std::min(max_bytes, size_ - offset);
  return result;
}

std::string FileBytes::copy() const {
  std::string bytes(size_, '\0');
  read(0, bytes);
  return bytes;
}

ByteStream FileBytes::stream() const {
  return {size_, [bytes = *this, offset = std::uint64_t{0}](std::span<char> into, bool) mutable {
            bytes.read(offset, into);
            offset += into.size();
          }};
}

void FileBytes::read(std::uint64_t offset, std::span<char> into) const {
  offset += start_;
  if (descriptor_ < 0) {
    std::copy_n(memory_ + offset, into.size(), into.data());
    return;
  }
  constexpr std::size_t kMaxReadLength = std::size_t{1} << 30;  // Some systems refuse 2 GiB at once.
  while (!into.empty()) {
    const ssize_t count =
        ::pread(descriptor_, into.data(), std::min(into.size(), kMaxReadLength), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read at byte {}: {}", offset, std::generic_category().message(errno));
    if (count == 0) fail("the file shrank while it was read: byte {} is gone", offset);
    into = into.subspan(count);
    offset += count;
  }
}

}  // namespace spool::detail
