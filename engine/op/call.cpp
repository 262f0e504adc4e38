#include "op/call.hpp"

#include "op/op_def.hpp"

namespace spool::detail {

const AttrValue& Call::attr(std::string_view name) const {
  if (const AttrValue* given = attrs.find(name)) return *given;
  for (const AttrSpec& spec : op.attrs) {
    if (spec.name == name) return spec.fallback;
  }
  fail("has no attribute \"{}\"", name);
}

bool Call::has(std::string_view name) const { return !std::holds_alternative<std::monostate>(attr(name)); }

double Call::number(std::string_view name) const {
  const AttrValue& value = attr(name);
  const auto* whole = std::get_if<std::int64_t>(&value);
  return whole ? static_cast<double>(*whole) : std::get<double>(value);
}

std::int64_t Call::resolve(std::int64_t axis, std::int64_t rank) const {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

void Call::fail_because(const std::string& reason) const { detail::fail("{}: {}", describe_place(op), reason); }

void Call::fail_substituted(std::string_view pattern, std::initializer_list<TextArgument> arguments) const {
  fail_because(substitute(pattern, arguments));
}

}  // namespace spool::detail
