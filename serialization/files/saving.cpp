#include <spool/saving.hpp>

#include "files/atomic_write.hpp"

namespace spool {

std::filesystem::path utf8_path(std::string_view name) try {
  return std::u8string(name.begin(), name.end());
} catch (const std::filesystem::filesystem_error&) {
  throw Error("a file's name is not valid UTF-8");
}

void save_bytes(std::string_view contents, const std::filesystem::path& path) {
  detail::write_file(path, detail::Contents::borrowing(contents));
}

std::filesystem::path save_target(const std::filesystem::path& path) { return detail::resolved(path); }

void check_can_save(const std::filesystem::path& path) {
  const detail::StagedFile never_committed(detail::resolved(path), {});
}

void check_writable(const std::filesystem::path& path) { detail::refuse_read_only(path); }

}  // namespace spool
