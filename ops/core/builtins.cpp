#include "core/builtins.hpp"

#include "op/identity.hpp"
#include "op/registry.hpp"

namespace spool::detail {

Registry& registry() {
  // Never destroyed, so that graphs in static storage stay usable to the end.
  static Registry* const instance = [] {
    auto filled = std::make_unique<Registry>();
    filled->add_reference(identity_operator());
    for (const auto family :
         {vector_operators,       scalar_operators,        selecting_operators,   reduction_operators,
          norm_at_zero_operators, cumulative_operators,    ordering_operators,    view_operators,
          slicing_operators,      gathering_operators,     arranging_operators,   product_operators,
          einsum_operators,       factorisation_operators, cofactor_operators,    repeated_eigenvalue_operators,
          softmax_operators,      normalization_operators, convolution_operators, pooling_operators,
          random_operators,       orthogonal_operators,    sparse_operators,      fourier_operators,
          narrow_operators}) {
      for (OpDef& definition : family()) filled->add(std::move(definition));
    }
    return filled.release();
  }();
  return *instance;
}

const OpDef& find_builtin(std::string_view name) {
  const OpDef* definition = registry().find(name);
  if (!definition) fail("there is no operator {}", name);
  return *definition;
}

}  // namespace spool::detail
