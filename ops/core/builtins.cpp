#include "core/builtins.hpp"

#include <unordered_map>

#include "op/registry.hpp"

namespace spool::detail {
namespace {

template <std::size_t... I>
void add_families(Registry& operators, std::index_sequence<I...>) {
  for (const OpList* family : {&defined_once<kFamilies[I].define>()...}) {
    for (const OpDef& definition : *family) operators.add_reference(definition);
  }
}

std::unordered_map<std::string_view, const OpDef*> pointwise_by_name() {
  std::unordered_map<std::string_view, const OpDef*> operators;
  for (const OpList* family : {&defined_once<vector_operators>(), &defined_once<scalar_operators>(),
                               &defined_once<logic_and_cast_operators>()}) {
    for (const OpDef& definition : *family) operators.emplace(definition.name, &definition);
  }
  for (const OpDef* definition : {&builtin<"Max">(), &builtin<"Min">()})
    operators.emplace(definition->name, definition);
  return operators;
}

}  // namespace

Registry& registry() {
  // Never destroyed, like the definitions.
  static Registry* const instance = [] {
    auto filled = std::make_unique<Registry>();
    filled->add_reference(identity_operator());
    add_families(*filled, std::make_index_sequence<std::size(kFamilies)>());
    return filled.release();
  }();
  return *instance;
}

const OpDef& find_pointwise(std::string_view name) {
  const auto& operators = defined_once<pointwise_by_name>();
  const auto entry = operators.find(name);
  if (entry == operators.end()) fail("there is no pointwise operator {}", name);
  return *entry->second;
}

const OpDef& find_in(const OpList& family, std::string_view name) {
  const auto definition = std::ranges::find(family, name, &OpDef::name);
  if (definition == family.end()) fail("the operator {} is listed in the wrong family", name);
  return *definition;
}

}  // namespace spool::detail
