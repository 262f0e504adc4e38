// Attributes as text.
#pragma once

#include "json/document.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

/// The schema of one attribute. Throws, with a suggestion, if the operator has none of that name.
const AttrSpec& find_attribute(const OpDef& op, std::string_view name);

/// Reads an attribute of any kind but a graph.
AttrValue read_attribute(AttrKind kind, Json json);

/// The value as JSON. A graph is only described.
std::string attribute_text(const AttrValue& value);

/// For example `axis=1`, for each attribute.
std::vector<std::string> describe_each(const Attrs& attrs);

}  // namespace spool::detail
