#include "op/origin.hpp"

#include "op/op_def.hpp"

namespace spool::detail {

OriginPtr current_origin(const OpDef& op, std::int64_t node) {
  if (context.origin && *context.origin) return *context.origin;
  return std::make_shared<const Origin>(
      Origin{context.composite ? context.composite : &op, node, {}, context.site, context.at_site});
}

std::string describe(const Origin& origin) {
  if (origin.node < 0) return origin.op->name;
  if (origin.output.empty()) return text("{} (node {})", origin.op->name, origin.node);
  return text("{} (node {}, \"{}\")", origin.op->name, origin.node, origin.output);
}

std::string describe_place(const OpDef& op) { return describe(*current_origin(op)); }

std::string describe(const Fault& fault) { return text(fault.pattern, fault.first, fault.second); }

}  // namespace spool::detail
