// Zip archives whose members are stored or deflated, with the zip64 extensions for sizes past 4 GiB.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace spool::detail {

bool is_zip(std::string_view bytes);

/// Calls `each` with every member's name and contents, once its checksum is verified. Errors name the member.
void read_zip(std::string_view archive, const std::function<void(std::string_view, std::string_view)>& each);

/// Always writes zip64, as NumPy does for its members. The same members give the same bytes.
class ZipWriter {
 public:
  void add(std::string_view name, std::string_view contents, bool compress);
  std::string finish() &&;

 private:
  std::string archive_;
  std::string directory_;
  std::uint64_t count_ = 0;
};

}  // namespace spool::detail
