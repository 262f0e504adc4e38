#include "op/registry.hpp"

namespace spool::detail {

const OpDef& Registry::add(OpDef&& definition) {
  if (definition.name.empty()) fail("an operator needs a name");
  if (!definition.infer && !definition.lower) fail("operator {} cannot infer its outputs", definition.name);
  if (definition.derivative.kind == Derivative::defined && !definition.derivative.vjp && !definition.lower) {
    fail("operator {} must give its derivative, or declare that it has none", definition.name);
  }
  const std::string name = definition.name;
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = operators_.emplace(name, std::move(definition));
  if (!added) fail("an operator named {} is already registered", name);
  return entry->second;
}

const OpDef* Registry::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto entry = operators_.find(name);
  return entry == operators_.end() ? nullptr : &entry->second;
}

std::vector<const OpDef*> Registry::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<const OpDef*> definitions;
  for (const auto& entry : operators_) definitions.push_back(&entry.second);
  return definitions;
}

}  // namespace spool::detail
