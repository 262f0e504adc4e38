// What the library takes from zlib. Only zip archives and gzipped files need it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "files/file_bytes.hpp"

namespace spool::detail {

/// `before` is the checksum of the bytes that came earlier.
std::uint32_t crc32_of(std::string_view bytes, std::uint32_t before = 0);

/// A bare deflate stream, as zip archives hold.
std::string deflated(std::string_view bytes);

enum class CompressedFormat { deflate, gzip };

bool is_gzipped(const FileBytes& file);

/// The first `max_bytes` bytes that `packed` holds, or all of them.
std::string inflated_start(const FileBytes& packed, CompressedFormat compression, std::size_t max_bytes);

/// What `packed` holds. Reading throws unless that is exactly `size` bytes.
ByteStream inflating(const FileBytes& packed, CompressedFormat compression, std::uint64_t size);

/// Throws if `size` is far more than the compressed bytes and they do not inflate to it. This takes constant memory, so
/// call it before allocating a size that a header claims.
void check_inflated_size(const FileBytes& packed, CompressedFormat compression, std::uint64_t size);

}  // namespace spool::detail
