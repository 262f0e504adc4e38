#include "catalogue.hpp"

#include "control/subgraphs.hpp"

namespace spool::detail {

Registry& catalogue() {
  static Registry& complete = []() -> Registry& {
    for (const auto define : {scan_operator, if_operator, checkpoint_operator, custom_gradient_operator})
      registry().add(define());
    return registry();
  }();
  return complete;
}

}  // namespace spool::detail
