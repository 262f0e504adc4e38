#include "catalogue.hpp"

#include "core/builtins.hpp"

namespace spool::detail {

Registry& catalogue() {
  static Registry& complete = []() -> Registry& {
    for (const auto define : {scan_operator, while_operator, check_operator, odeint_operator, odeint_gradient_operator,
                              odeint_batch_operator, if_operator, checkpoint_operator, custom_gradient_operator,
                              if_training_operator, linear_solve_operator}) {
      // An earlier attempt may have run out of memory part of the way.
      if (OpDef definition = define(); !registry().find(definition.name)) registry().add(std::move(definition));
    }
    return registry();
  }();
  return complete;
}

}  // namespace spool::detail
