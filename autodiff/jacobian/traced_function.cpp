#include <spool/detail/order.hpp>
#include <spool/detail/traced_function.hpp>

#include "graph/replay.hpp"
#include "jacobian/reroll.hpp"
#include "jacobian/traces.hpp"

namespace spool::detail {

TracedFunction::TracedFunction(const Function& f, const Vars& like) {
  const Closure closure = trace_with_copies(f, plain_types_of(like));
  record_ = std::make_shared<const TraceRecord>(closure);
  rolled_ = reroll(closure.graph);
  take_variables(closure.captures);
}

void TracedFunction::take_variables(const Vars& captures) {
  const auto constants = record_->constants().last(captures.size());
  variables_.clear();
  for (std::size_t i = 0; i < captures.size(); ++i) {
    if (!constants[i].defined()) variables_.push_back(captures[i]);
  }
}

Vars TracedFunction::operator()(const Vars& inputs) const {
  Vars all;
  auto next = inputs.begin();
  for (const Tensor& constant : record_->constants()) all.push_back(constant.defined() ? Var(constant) : *next++);
  return Replay(*rolled_)(all);
}

bool TracedFunction::refresh(const Function& f) {
  const Closure closure = trace_with_copies(f, record_->argument_types());
  if (!record_->holds_for(closure)) return false;
  take_variables(closure.captures);
  return true;
}

bool TracedFunction::is_on_reals() const { return record_->is_on_reals(); }

int max_derivative_order() { return context.top && !context.top->stops_gradients() ? max_order_of_reals() : 0; }

}  // namespace spool::detail
