// Refusing a derivative with one error that names every operator that has no rule.
#pragma once

#include <set>

#include "op/op_def.hpp"

namespace spool::detail {

using OperatorNames = std::set<std::string>;

/// Each enclosing reverse or forward pass catches this and adds the operators without rules that it would have reached.
struct MissingRules : Error {
  explicit MissingRules(const OperatorNames& operators);

  /// Shared, so that copying the exception cannot throw.
  std::shared_ptr<const OperatorNames> names;
};

/// Follows a gradient back from the outputs of the subgraphs that an operator runs.
void add_missing_rules_in_subgraphs(const OpDef& op, const Attrs& attrs, OperatorNames& names);

}  // namespace spool::detail
