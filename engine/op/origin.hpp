// Where an operator call came from, for error messages.
#pragma once

#include <memory>
#include <string>

#include "kernel/kernel.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

/// The user's operator that some work stems from. It follows a node through differentiation, lowering and fusion.
struct Origin {
  const OpDef* op = nullptr;
  /// The index in the user's graph, or -1.
  std::int64_t node = -1;
  /// The name of that node's first output.
  std::string output;
  Site site;
  /// Whether the operator is the first since that line. A later one may come from a layer or an optimiser.
  bool at_site = false;
};
using OriginPtr = std::shared_ptr<const Origin>;

/// The origin of an application of `op` now. `node` is its index, if no graph node is being applied.
OriginPtr current_origin(const OpDef& op, std::int64_t node = -1);

/// For example `Max (node 12, "hidden")`.
std::string describe(const Origin& origin);
std::string describe_place(const OpDef& op);

/// The reason alone.
std::string describe(const Fault& fault);

}  // namespace spool::detail
