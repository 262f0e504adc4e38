#include <spool/detail/order.hpp>

#include "dispatch/interpreter.hpp"

namespace spool::detail {

// An interpreter does not differentiate its own rules, so each adds at most one order.
int max_order_of_reals() {
  int order = 0;
  for (const Interpreter* active = context.top; active; active = active->below())
    order += active->stops_gradients() ? 0 : 1;
  return std::max(order, 1);
}

}  // namespace spool::detail
