// Check, by which a graph fails with a message of its own.
//
// A value passes through it, so it runs whenever that value is needed, and can be dropped with it. Tangents and
// cotangents pass through it too, so a gradient graph fails even if it has no use for the value.
#include <cstring>
#include <spool/control.hpp>

#include "catalogue.hpp"
#include "control/subgraphs.hpp"
#include "op/emission.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

Types infer_check(const Call& call) {
  call.require(call.dtype(1) == boolean && call.rank(1) == 0, "the condition is {}, but must be a bool of rank 0",
               describe(call.dtype(1), call.shape(1)));
  return {call.type()};
}

Kernel bind_check(const Call& call, const Types& results) {
  const std::size_t bytes = product(results[0].shape) * size_of(results[0].dtype);
  return {[bytes, pattern = as_pattern(call.text("message"))](const Buffers& buffers) {
    if (!*buffers.in<bool>(1)) return Fault{pattern.c_str()};
    std::memmove(buffers.outputs[0], buffers.inputs[0], bytes);
    return Fault();
  }};
}

void emit_check(const Emission& call) {
  call.code.fail_with_message(!*call.input(1, "condition"), ir::Status::check_failed, call.text("message"));
  copy(call.input(0, "x"), call.output(0, "y"), product(call.shape()));
}

}  // namespace

OpDef check_operator() {
  return {.name = "Check",
          .doc = "X itself. It fails with `message` unless the condition, a bool of rank 0, is true.",
          .signature = "X, condition",
          .inputs = {2},
          .typed = {0},
          .attrs = {required_attr("message", AttrKind::text)},
          .infer = infer_check,
          .execution = {.bind = bind_check, .emit = emit_check},
          .derivative = {.saves_inputs = {1},
                         .vjp = first_input([](const Backward& call) {
                           return call.op(Vars{call.cotangent(), call[1]}, call.attrs);
                         }),
                         .linear = {0}},
          .batch =
              [](const Batched& call) {
                return call.with_inputs(Vars{with_batch(call, 0), all_of(call[1])});
              },
          .structure = {.kind = Structure::identity}};
}

}  // namespace detail

Var checked(const Operand& value, const Operand& condition, std::string message) {
  const detail::OpDef& definition = detail::defined_once<detail::check_operator>();
  const Var holds = detail::var_of(condition);
  if (holds.dtype() != boolean) detail::fail("checked: the condition is {}, but must be bool", holds.dtype());
  return definition(Vars{detail::var_of(value), detail::all_of(holds)}, {{"message", std::move(message)}});
}

}  // namespace spool
