#include "catalogue.hpp"

#include "core/builtins.hpp"

namespace spool::detail {

Registry& catalogue() {
  static Registry& complete = []() -> Registry& {
    for (const OpDef* definition :
         {&defined_once<if_operator>(), &defined_once<checkpoint_operator>(), &defined_once<check_operator>(),
          &defined_once<scan_operator>(), &defined_once<while_operator>(), &defined_once<custom_gradient_operator>(),
          &defined_once<linear_solve_operator>(), &defined_once<if_training_operator>(),
          &defined_once<odeint_operator>(), &defined_once<odeint_batch_operator>(),
          &defined_once<odeint_gradient_operator>()}) {
      // An earlier attempt may have run out of memory part of the way.
      if (!registry().find(definition->name)) registry().add_reference(*definition);
    }
    return registry();
  }();
  return complete;
}

}  // namespace spool::detail
