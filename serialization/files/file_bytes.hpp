// A file's bytes, wherever they are, so that one reader serves paths, pipes and memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace spool::detail {

class OpenFile;

/// A known number of bytes, read once and in order.
class ByteStream {
 public:
  /// Fills its argument with the next bytes, or throws. `last` says that they end the stream.
  using Fill = std::function<void(std::span<char> into, bool last)>;

  ByteStream(std::uint64_t size, Fill fill) : left_(size), fill_(std::move(fill)) {}

  std::uint64_t left() const { return left_; }
  void read(std::span<char> into);
  /// The next `max_bytes` bytes, or all that are left.
  std::string take(std::uint64_t max_bytes);

 private:
  std::uint64_t left_;
  Fill fill_;
};

/// A handle to a range of bytes. A regular file is read on demand and is never mapped, so one that shrinks gives an
/// Error and not a signal.
class FileBytes {
 public:
  FileBytes() = default;
  /// The memory must outlive the handle.
  explicit FileBytes(std::string_view memory) : memory_(memory.data()), size_(memory.size()) {}
  /// The start of a regular file, which `owner` keeps open.
  FileBytes(std::shared_ptr<const void> owner, const OpenFile& file, std::uint64_t size)
      : owner_(std::move(owner)), file_(&file), size_(size) {}
  /// A pipe cannot be read twice, so all of it is kept in memory.
  static FileBytes open(const std::filesystem::path& path);

  std::uint64_t size() const { return size_; }
  bool has(std::uint64_t offset, std::uint64_t count) const { return offset <= size_ && count <= size_ - offset; }
  /// Stops early at the end.
  FileBytes part(std::uint64_t offset, std::uint64_t max_bytes = UINT64_MAX) const;

  std::string copy() const;
  bool starts_with(std::string_view prefix) const { return part(0, prefix.size()).copy() == prefix; }
  ByteStream stream() const;

 private:
  void read(std::uint64_t offset, std::span<char> into) const;

  std::shared_ptr<const void> owner_;
  const char* memory_ = nullptr;
  const OpenFile* file_ = nullptr;
  std::uint64_t start_ = 0;
  std::uint64_t size_ = 0;
};

}  // namespace spool::detail
