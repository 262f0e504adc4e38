// What the library takes from zlib. Only zip archives and gzipped files need it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace spool::detail {

std::uint32_t crc32_of(std::string_view bytes);

/// A bare deflate stream, as zip archives hold.
std::string deflated(std::string_view bytes);
/// Stops with an Error once the result would pass `most` bytes.
std::string inflated(std::string_view stream, std::size_t most);

bool is_gzipped(std::string_view bytes);
/// The first `most` bytes that a gzip file holds. Checksums are verified if that is all of them.
std::string gunzipped(std::string_view file, std::size_t most);

}  // namespace spool::detail
