// The operators that spool and ONNX have under the same name and with the same meaning.
//
// One row gives an operator both its import and its export. A rule in import/rules/ or export/rules/ takes precedence
// in its own direction, for example where ONNX Runtime lacks a kernel for some type.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/schema.hpp"

namespace spool::detail::onnx {

/// An integer attribute that has the same name on both sides.
struct AttributeMapping {
  enum class Kind {
    integer,
    flag,
    /// The attribute "axis". It is exported counted from the front.
    axis,
    /// The attribute "axis", which ONNX takes as a last input instead.
    axis_input,
  };

  std::string_view name;
  Kind kind;
  /// ONNX's default, which need not be spool's. Without one, the attribute is required.
  std::optional<std::int64_t> fallback = {};
};

struct OperatorMapping {
  std::string_view name;
  std::vector<AttributeMapping> attributes = {};
  /// The oldest opset in which the ONNX operator has this meaning.
  std::int64_t since = kOldestOpset;
};

const std::vector<OperatorMapping>& operator_table();

/// The row of an operator that is in the table.
const OperatorMapping& mapping_for(std::string_view name);

}  // namespace spool::detail::onnx
