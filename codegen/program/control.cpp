// Loops and branches. Their bodies are written in place, so the code has no function that calls another graph.
#include "control/subgraphs.hpp"
#include "loops/bodies.hpp"
#include "program/block.hpp"

namespace spool::detail::c99 {
namespace {

using SharedBlock = std::shared_ptr<const Block>;

Pointers stretch(const Pointers& pointers, std::size_t first, std::size_t count) {
  const auto chosen = std::span(pointers).subspan(first, count);
  return {chosen.begin(), chosen.end()};
}

// A body's arenas are the last temporaries of its step.
Pointers body_arenas(const Pointers& outputs) { return stretch(outputs, outputs.size() - kTypeCount, kTypeCount); }

SharedBlock make_body(const Call& call, std::string_view attribute, std::size_t first_input, const Types& expected,
                      Strings& refused) {
  const std::vector<Tensor> inputs = tensors_of(call.inputs.subspan(first_input));
  auto body = std::make_shared<const Block>(*call.graph(attribute), inputs, refused);
  if (body->outputs() != expected) refuse_varying_shapes(call);
  return body;
}

Action checkpoint_action(const Call& call, const Types& types, Strings& refused) {
  const SharedBlock body = make_body(call, "body", 0, types, refused);
  const auto write = [body](Unit& unit, const Pointers& inputs, const Pointers& outputs) {
    body->write(unit, inputs, outputs, body_arenas(outputs));
  };
  return {write, body->arenas(), body->may_fail()};
}

Action branch_action(const Call& call, const Types& types, Strings& refused) {
  const SharedBlock if_true = make_body(call, "then_branch", 1, types, refused);
  const SharedBlock if_false = make_body(call, "else_branch", 1, types, refused);
  Types arenas = if_true->arenas();
  for (int i = 0; i < kTypeCount; ++i)
    arenas[i].shape[0] = std::max(arenas[i].shape[0], if_false->arenas()[i].shape[0]);
  const auto write = [if_true, if_false](Unit& unit, const Pointers& inputs, const Pointers& outputs) {
    const Pointers arguments = stretch(inputs, 1, inputs.size() - 1);
    unit.use(inputs[0]);
    unit.body().open(text("if ({})", *inputs[0]));
    if_true->write(unit, arguments, outputs, body_arenas(outputs));
    unit.body().otherwise();
    if_false->write(unit, arguments, outputs, body_arenas(outputs));
    unit.body().close();
  };
  return {write, arenas, if_true->may_fail() || if_false->may_fail()};
}

// Each state lives in its output. A step that cannot overwrite it writes a spare, which is then copied back.
Action scan_action(const Call& call, const Types& types, Strings& refused) {
  const ScanParts parts(call);
  const GraphData graph = specialize_body(call, types);
  const auto body = std::make_shared<const Block>(graph, input_types(graph), refused);
  Shape row_sizes;
  for (std::size_t i = parts.states; i < parts.states + parts.sequences; ++i)
    row_sizes.push_back(graph.type(graph.inputs[i]).size());
  Types temporaries;
  for (std::size_t j = 0; j < parts.states; ++j)
    temporaries.push_back({types[j].dtype, body->may_overwrite_input(j) ? Shape{0} : types[j].shape});
  for (const Type& arena : body->arenas()) temporaries.push_back(arena);

  const auto write = [=, reverse = call.flag("reverse")](Unit& unit, const Pointers& inputs, const Pointers& outputs) {
    const auto size = [&](std::size_t j) { return product(body->outputs()[j].shape); };
    for (std::size_t j = 0; j < parts.states; ++j) unit.copy(outputs[j], inputs[j], size(j));
    if (parts.length == 0) return;

    Nest nest(unit.body());
    const std::string step = nest.loop(text("t{}", unit.body().depth()), parts.length);
    const auto row = [&](const Pointer& rows, std::int64_t stride) {
      return reverse ? rows.plus((parts.length - 1) * stride).plus(step, -stride) : rows.plus(step, stride);
    };
    Pointers arguments = inputs, results;
    for (std::size_t j = 0; j < parts.states; ++j) {
      arguments[j] = outputs[j];
      results.push_back(outputs[body->may_overwrite_input(j) ? j : types.size() + j]);
    }
    for (std::size_t i = 0; i < parts.sequences; ++i)
      arguments[parts.states + i] = row(inputs[parts.states + i], row_sizes[i]);
    for (std::size_t j = parts.states; j < types.size(); ++j) results.push_back(row(outputs[j], size(j)));
    body->write(unit, arguments, results, body_arenas(outputs));
    for (std::size_t j = 0; j < parts.states; ++j) {
      if (!body->may_overwrite_input(j)) unit.copy(outputs[j], results[j], size(j));
    }
  };
  return {write, temporaries, body->may_fail()};
}

}  // namespace

Action control_flow_action(const Call& call, const Types& outputs, Strings& refused) {
  if (call.op.control_flow == ControlFlow::loop) return scan_action(call, outputs, refused);
  return call.op.control_flow == ControlFlow::branch ? branch_action(call, outputs, refused)
                                                     : checkpoint_action(call, outputs, refused);
}

}  // namespace spool::detail::c99
