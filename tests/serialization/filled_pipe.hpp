#pragma once

#include <filesystem>
#include <string>

#include "files/system.hpp"

namespace spool::testing {

/// A pipe that holds a few bytes, under a path. files_posix.cpp and files_windows.cpp each define it.
class FilledPipe {
 public:
  explicit FilledPipe(const std::string& bytes);

  std::filesystem::path path() const;

 private:
  detail::OpenFile read_end_;
};

}  // namespace spool::testing
