#include "files/file_bytes.hpp"

#include <algorithm>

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
  if (file->size() > 0) return {file, file->file(), file->size()};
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
  if (!file_) {
    std::copy_n(memory_ + offset, into.size(), into.data());
    return;
  }
  while (!into.empty()) {
    std::size_t count = 0;
    try {
      count = file_->read(into, offset);
    } catch (const Error& cause) {
      fail("cannot read at byte {}: {}", offset, cause.what());
    }
    if (count == 0) fail("the file shrank while it was read: byte {} is gone", offset);
    into = into.subspan(count);
    offset += count;
  }
}

}  // namespace spool::detail
