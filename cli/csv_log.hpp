// A CSV file that grows by a row of numbers at a time.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace spool::cli {

class CsvLog {
 public:
  /// With `append`, continues a log that has the same columns, or starts one if there is none.
  CsvLog(std::filesystem::path path, const std::vector<std::string>& columns, bool append = false);

  /// The row reaches the file at once, and its numbers read back exactly. NaN leaves its cell empty.
  void add(const std::vector<double>& row);

 private:
  void write(const std::string& line);

  std::filesystem::path path_;
  std::size_t width_;
  std::ofstream file_;
};

}  // namespace spool::cli
