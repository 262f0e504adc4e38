// The safetensors format: the length of a JSON header, the header, and then little-endian elements.
#pragma once

#include <spool/data.hpp>
#include <string>
#include <string_view>

#include "tensors/raw_array.hpp"

namespace spool::detail {

/// The one name that no tensor may have.
inline constexpr std::string_view kSafetensorsMetadata = "__metadata__";

/// `offsets` gets where each tensor's elements start in the file.
Contents encode_safetensors(const NamedTensors& tensors, std::map<std::string, std::uint64_t>* offsets = nullptr);

/// Whether the file starts like a safetensors file. No text file does.
bool is_safetensors(const FileBytes& file);

/// Gives what stands for a tensor in the result. Usually that is StoredTensor::read().
using ReadTensor = std::function<Tensor(const std::string& name, const StoredTensor&)>;

/// Checks the whole header before it reads any tensor.
NamedTensors decode_safetensors(const FileBytes& file, NarrowTypes narrow = NarrowTypes::widen,
                                const WantedTensors& wanted = {}, const ReadTensor& read = {});

}  // namespace spool::detail
