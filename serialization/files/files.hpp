// Whole files, read at once and replaced atomically.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace spool::detail {

/// Also reads pipes.
std::string read_file(const std::filesystem::path& path);

/// Gives a file new contents. Whatever happens, it then has either those or its old ones.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// The absolute path with its symbolic links followed. The file need not exist.
std::filesystem::path resolved(const std::filesystem::path& path);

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

/// Writes into one folder. Writers to the same folder take turns, even from other processes, so that one never
/// removes a file that another has just come to rely on.
class FolderWriter {
 public:
  explicit FolderWriter(std::filesystem::path folder);

  /// Gives a file new contents. Whatever happens, it then has either those or its old ones.
  void replace(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path folder_;
  Descriptor descriptor_;
};

}  // namespace spool::detail
