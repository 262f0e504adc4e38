#include "csv_log.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <cmath>
#include <spool/error.hpp>
#include <spool/saving.hpp>

namespace spool::cli {
namespace {

namespace fs = std::filesystem;

std::string cell_for(const std::string& name) {
  if (name.find_first_of(",;\t\"\r\n") == std::string::npos) return name;
  std::string cell = "\"";
  for (const char c : name) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

[[noreturn]] void fail_to_write(const fs::path& path, int cause) {
  throw Error(fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(cause)));
}

}  // namespace

CsvLog::CsvLog(fs::path path, const std::vector<std::string>& columns)
    : path_(std::move(path)), width_(columns.size()) {
  std::vector<std::string> cells;
  for (const std::string& name : columns) cells.push_back(cell_for(name));
  check_writable(path_);
  file_.open(path_, std::ios::binary);
  if (!file_) fail_to_write(path_, errno);
  write(fmt::format("{}\n", fmt::join(cells, ",")));
}

void CsvLog::add(const std::vector<double>& row) {
  if (row.size() != width_) {
    throw Error(fmt::format("{} has {} columns, but a row has {}", path_.string(), width_, row.size()));
  }
  std::vector<std::string> cells;
  for (const double value : row) cells.push_back(std::isnan(value) ? "" : fmt::to_string(value));
  write(fmt::format("{}\n", fmt::join(cells, ",")));
}

void CsvLog::write(const std::string& line) {
  if (unread_) return;
  std::error_code error;
  const std::uintmax_t whole_rows = fs::file_size(path_, error);
  if (file_ << line << std::flush) return;
  const int cause = errno;
  file_.close();
  // A closed pipe only means that the log's reader has gone, so training goes on.
  unread_ = cause == EPIPE;
  if (unread_) return;
  // A full disk may have taken half the row, whose last number would then read as another.
  if (!error) fs::resize_file(path_, whole_rows, error);
  fail_to_write(path_, cause);
}

}  // namespace spool::cli
