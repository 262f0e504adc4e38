// Whole files.
#pragma once

#include "files/system.hpp"

namespace spool::detail {

/// Also reads pipes.
std::string read_file(const std::filesystem::path& path);

/// A file or a pipe, open for reading. One that is larger than the limit on memory is refused.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  const OpenFile& file() const { return file_; }
  /// Zero if it is not known, as for a pipe.
  std::uint64_t size() const { return size_; }
  std::string read_all() const;

 private:
  std::string name_;
  OpenFile file_;
  std::uint64_t size_;
};

}  // namespace spool::detail
