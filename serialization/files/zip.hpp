// Zip archives whose members are stored or deflated, with the zip64 extensions for sizes past 4 GiB.
//
// This does not use zlib's minizip, which accepts members that overlap, a damaged member name, and a member that is
// shorter than its declared size, without verifying its checksum. It also refuses the empty archive that NumPy writes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "files/contents.hpp"
#include "files/file_bytes.hpp"

namespace spool::detail {

bool is_zip(const FileBytes& file);

struct ZipMember {
  std::string name;
  FileBytes packed;
  bool is_deflated;
  std::uint32_t crc;
  /// As the archive declares it.
  std::uint64_t size;

  /// See check_inflated_size().
  void check_size() const;
  /// Reading the last byte verifies the size and the checksum.
  ByteStream contents() const;
};

/// The members in file order. Overlapping members are refused, because they let a small file unpack to any size.
std::vector<ZipMember> zip_members(const FileBytes& archive);

/// Always writes zip64, as NumPy does for its members. The same members give the same bytes.
class ZipWriter {
 public:
  void add(std::string_view name, const Contents& contents, bool compress);
  Contents finish() &&;

 private:
  Contents archive_;
  std::string directory_;
  std::uint64_t count_ = 0;
};

}  // namespace spool::detail
