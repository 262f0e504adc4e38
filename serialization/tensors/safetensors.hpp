// The safetensors format: the length of a JSON header, the header, and then little-endian elements.
#pragma once

#include <spool/data.hpp>
#include <string>
#include <string_view>

namespace spool::detail {

/// The one name that no tensor may have.
inline constexpr std::string_view kSafetensorsMetadata = "__metadata__";

std::string encode_safetensors(const NamedTensors& tensors);
NamedTensors decode_safetensors(std::string_view bytes);

}  // namespace spool::detail
