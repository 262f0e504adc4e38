// The safetensors format: the length of a JSON header, the header, and then little-endian elements.
#pragma once

#include <spool/data.hpp>
#include <string>
#include <string_view>

#include "files/file_bytes.hpp"

namespace spool::detail {

/// The one name that no tensor may have.
inline constexpr std::string_view kSafetensorsMetadata = "__metadata__";

std::string encode_safetensors(const NamedTensors& tensors);

/// Whether the file starts like a safetensors file. No text file does.
bool is_safetensors(const FileBytes& file);

/// Checks the whole header before it reads any tensor.
NamedTensors decode_safetensors(const FileBytes& file, const WantedTensors& wanted = {});

}  // namespace spool::detail
