#include "op/registry.hpp"

namespace spool::detail {
namespace {

// The hook that analyses will call for this kind of operator, if the definition lacks it.
const char* missing_hook(const OpDef& definition) {
  const Structure& structure = definition.structure;
  switch (structure.kind) {
    case Structure::placement: return structure.offsets ? nullptr : "offsets";
    case Structure::reduction:
    case Structure::linewise:
    case Structure::cumulative: return structure.axes ? nullptr : "axes";
    case Structure::convolution:
    case Structure::pooling: return structure.window ? nullptr : "window";
    case Structure::as_lowered: return definition.lower ? nullptr : "lower";
    default: return nullptr;
  }
}

}  // namespace

const OpDef& Registry::add(OpDef&& definition) {
  // Splicing cannot fail and keeps the address, so a definition is kept only if it has been listed.
  std::list<OpDef> added;
  const OpDef& kept = added.emplace_back(std::move(definition));
  add_reference(kept);
  const std::lock_guard lock(mutex_);
  owned_.splice(owned_.end(), added);
  return kept;
}

void Registry::add_reference(const OpDef& definition) {
  if (definition.name.empty()) fail("an operator needs a name");
  if (!definition.infer && !definition.lower) fail("operator {} cannot infer its outputs", definition.name);
  const Derivative& derivative = definition.derivative;
  if (derivative.kind == Derivative::defined && !derivative.vjp && !derivative.unfold && !definition.lower) {
    fail("operator {} must give its derivative, or declare that it has none", definition.name);
  }
  if (const char* hook = missing_hook(definition))
    fail("operator {} lacks `{}`, which its kind of structure needs", definition.name, hook);
  const std::lock_guard lock(mutex_);
  if (!operators_.emplace(definition.name, &definition).second)
    fail("an operator named {} is already registered", definition.name);
}

const OpDef* Registry::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto entry = operators_.find(name);
  return entry == operators_.end() ? nullptr : entry->second;
}

std::vector<const OpDef*> Registry::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<const OpDef*> definitions;
  for (const auto& entry : operators_) definitions.push_back(entry.second);
  return definitions;
}

}  // namespace spool::detail
