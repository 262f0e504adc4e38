#include "csv_log.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <cmath>
#include <spool/error.hpp>

namespace spool::cli {
namespace {

namespace fs = std::filesystem;

std::string cell_for(const std::string& name) {
  if (name.find_first_of(",;\t\"\r\n") == std::string::npos) return name;
  std::string cell = "\"";
  for (const char c : name) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

// Readies a log for more rows, and tells whether it has its header. A run that was killed may have left half a line.
bool prepare_to_append(const fs::path& path, const std::string& header) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  std::ifstream file(path, std::ios::binary);
  const std::string old(std::istreambuf_iterator<char>(file), {});
  if (header.starts_with(old)) return false;
  if (!old.starts_with(header + '\n') && !old.starts_with(header + "\r\n")) {
    throw Error(fmt::format("cannot continue {}: its columns are not {}", path.native(), header));
  }
  fs::resize_file(path, old.rfind('\n') + 1, error);  // If this fails, so will opening it.
  return true;
}

}  // namespace

CsvLog::CsvLog(fs::path path, const std::vector<std::string>& columns, bool append)
    : path_(std::move(path)), width_(columns.size()) {
  std::vector<std::string> cells;
  for (const std::string& name : columns) cells.push_back(cell_for(name));
  const std::string header = fmt::to_string(fmt::join(cells, ","));
  const bool continued = append && prepare_to_append(path_, header);
  file_.open(path_, std::ios::binary | (continued ? std::ios::app : std::ios::trunc));
  write(continued ? "" : header + '\n');
}

void CsvLog::add(const std::vector<double>& row) {
  if (row.size() != width_) {
    throw Error(fmt::format("{} has {} columns, but a row has {}", path_.native(), width_, row.size()));
  }
  std::vector<std::string> cells;
  for (const double value : row) cells.push_back(std::isnan(value) ? "" : fmt::to_string(value));
  write(fmt::format("{}\n", fmt::join(cells, ",")));
}

void CsvLog::write(const std::string& line) {
  if (file_ << line << std::flush) return;
  const std::string reason = std::generic_category().message(errno);
  throw Error(fmt::format("cannot write {}: {}", path_.native(), reason));
}

}  // namespace spool::cli
