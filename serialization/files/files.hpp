// Paths, descriptors and whole files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace spool::detail {

/// Also reads pipes.
std::string read_file(const std::filesystem::path& path);

/// The absolute path with its symbolic links followed. The file need not exist, and neither need a link's target.
std::filesystem::path resolved(const std::filesystem::path& path);

/// Throws "cannot `action` `path`", with the reason that errno gives.
[[noreturn]] void fail_errno(std::string_view action, const std::filesystem::path& path);

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

/// A file or a pipe, open for reading. One that is larger than the limit on memory is refused.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  int descriptor() const { return descriptor_.get(); }
  /// Zero if it is not known, as for a pipe.
  std::uint64_t size() const { return size_; }
  std::string read_all() const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace spool::detail
