// Where an operator call came from, for error messages.
#pragma once

#include <memory>
#include <string>

#include "kernel/kernel.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

/// The user's operator call that a piece of work came from. It is kept through differentiation, lowering and fusion, so
/// that errors can name it.
struct Origin {
  const OpDef* op = nullptr;
  /// The index in the user's graph, or -1.
  std::int64_t node = -1;
  /// The name of that node's first output.
  std::string output;
  Site site;
  /// Whether this is the first operator since that line. A later one may have been applied by a layer or an optimiser,
  /// and not by the line itself.
  bool at_site = false;
};
using OriginPtr = std::shared_ptr<const Origin>;

/// The origin of an application of `op` now. `node` is its index, if no graph node is being applied.
OriginPtr current_origin(const OpDef& op, std::int64_t node = -1);

/// For example `Max (node 12, "hidden")`.
std::string describe(const Origin& origin);
std::string describe_place(const OpDef& op);

/// The fault's message, without the name of the operator.
std::string describe(const Fault& fault);

}  // namespace spool::detail
