#include "op/identity.hpp"

namespace spool::detail {

const OpDef& identity_operator() {
  // Never destroyed, so that graphs in static storage stay usable to the end.
  static const OpDef* const instance = [] {
    OpDef definition{.name = "Identity", .doc = "x itself.", .signature = "x", .types = kAnyType};
    definition.typed = definition.structure.moved = definition.derivative.linear = {0};
    definition.infer = [](const Call& call) { return Types{call.type()}; };
    definition.execution.view = [](const Call& call, const Shape&) { return std::optional(Layout{call.strides()}); };
    definition.derivative.vjp = first_input([](const Backward& call) { return call.cotangent(); });
    definition.batch = [](const Batched& call) { return call.with_inputs(call.inputs); };
    definition.structure.kind = Structure::identity;
    return new OpDef(std::move(definition));
  }();
  return *instance;
}

}  // namespace spool::detail
