#include "dispatch/context.hpp"

#include "op/op_def.hpp"

namespace spool::detail {

constinit thread_local Context context{};

std::uint32_t this_thread() {
  static constinit std::atomic<std::uint32_t> next{0};
  while (context.thread <= kUnknownThread) context.thread = next.fetch_add(1, std::memory_order_relaxed);
  return context.thread;
}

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
