// What export and import share of the record in which spool keeps a model's derivatives. docs/onnx.md describes it.
#pragma once

#include <span>

#include "proto/model.hpp"

namespace spool::detail::onnx {

/// The record's key in a model's metadata.
inline constexpr std::string_view kProvenanceKey = "spool.export";
inline constexpr std::int64_t kProvenanceVersion = 1;

/// A hash of what some nodes compute: their operators, attributes and wiring. Renaming values does not change it.
struct Fingerprint {
  explicit Fingerprint(std::span<const NodeProto* const> nodes);

  std::string digest;
  /// The values that the nodes mention, in order of first mention.
  Names values;
};

}  // namespace spool::detail::onnx
