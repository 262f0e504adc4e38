#include "format/attribute_text.hpp"

#include "graph/graph_data.hpp"
#include "json/writing.hpp"
#include "tensors/json_tensor.hpp"

namespace spool::detail {

const AttrSpec& find_attribute(const OpDef& op, std::string_view name) {
  for (const AttrSpec& spec : op.attrs) {
    if (spec.name == name) return spec;
  }
  std::vector<std::string> names;
  for (const AttrSpec& spec : op.attrs) names.push_back(spec.name);
  fail("unknown attribute \"{}\"{}; it takes {}", name, suggestion(name, names), names.empty() ? "none" : join(names));
}

AttrValue read_attribute(AttrKind kind, Json json) {
  switch (kind) {
    case AttrKind::flag: return json.flag();
    case AttrKind::integer: return json.integer();
    case AttrKind::number: return json.kind() == JsonKind::integer ? AttrValue(json.integer()) : json.number();
    case AttrKind::text: return std::string(json.string());
    default: return read_integers(json);
  }
}

std::string attribute_text(const AttrValue& value) {
  return std::visit(
      []<class T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "null";
        } else if constexpr (std::is_same_v<T, Subgraph>) {
          return text("<graph of {} node{}>", held->nodes.size(), held->nodes.size() == 1 ? "" : "s");
        } else {
          return json_of(held);
        }
      },
      value);
}

std::vector<std::string> describe_each(const Attrs& attrs) {
  std::vector<std::string> described;
  for (const Attr& attr : attrs.items()) described.push_back(text("{}={}", attr.name, attribute_text(attr.value)));
  return described;
}

}  // namespace spool::detail
