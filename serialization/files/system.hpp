// What reading files needs of the operating system. posix/ and windows/ each implement this and atomic_write.hpp.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail {

/// Throws "cannot `action` `path`", with the reason for this thread's last failed system call.
[[noreturn]] void fail_system_call(std::string_view action, const std::filesystem::path& path);

/// Owns a file descriptor, or on Windows a handle. A negative one stands for none.
class OpenFile {
 public:
  explicit OpenFile(std::intptr_t handle) : handle_(handle) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  /// Opens a file or a pipe for reading, in a way that lets others replace or remove it meanwhile.
  static OpenFile to_read(const std::filesystem::path& path);

  bool is_open() const { return handle_ >= 0; }
  std::intptr_t handle() const { return handle_; }
  /// Nothing unless it is a regular file.
  std::optional<std::uint64_t> size() const;
  /// Reads from `offset`, or else on from the last read. Gives the number of bytes, which is 0 at the end. Throws the
  /// cause of a failure.
  std::size_t read(std::span<char> into, std::optional<std::uint64_t> offset = {}) const;

 private:
  std::intptr_t handle_;
};

/// The absolute path with its symbolic links followed. The file need not exist, and neither need a link's target.
std::filesystem::path resolved(const std::filesystem::path& path);

/// The names in a folder. GCC 12's directory_iterator would end the program if it ran out of memory.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// The first bytes of a file. Empty unless it is a regular file that may be read.
std::string head_of(const std::filesystem::path& path, std::size_t max_bytes);

/// Removes a file if it can.
void remove_file(const std::filesystem::path& path);

}  // namespace spool::detail
