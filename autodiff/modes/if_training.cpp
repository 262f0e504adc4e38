// IfTraining. It runs as its training branch, so plans and exports hold no trace of the other. Its rules transform
// both branches, so the evaluation mode of a gradient graph is the gradient of the evaluation mode.
#include <spool/modes.hpp>

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "control/subgraphs.hpp"
#include "modes/modes.hpp"
#include "reverse/recorder.hpp"
#include "runtime/function_ref.hpp"

namespace spool {
namespace detail {
namespace {

Types infer_modes(const Call& call) {
  Types types = infer_subgraph(call, "training", call.inputs);
  const Types others = infer_subgraph(call, "evaluation", call.inputs);
  for (std::size_t j = 0; j < types.size(); ++j) {
    if (types[j].dtype == others[j].dtype && may_equal(types[j].shape, others[j].shape)) continue;
    call.fail("result {} is {} in training, but {} in evaluation", j, describe(types[j].dtype, types[j].shape),
              describe(others[j].dtype, others[j].shape));
  }
  return types;
}

// Applies `transform` to each branch, as a function of the node's inputs.
Vars in_both_modes(const Call& call, FunctionRef<Vars(const Function&)> transform) {
  return if_training([&] { return transform(as_function(call.graph("training"))); },
                     [&] { return transform(as_function(call.graph("evaluation"))); });
}

// The rule repeats the forward pass, which a plan merges with the first one.
void modes_vjp(const Backward& call, std::span<Var> gradients) {
  const auto mode_vjp = [&](const Function& f) { return vjp_of(f, call.inputs, call.wanted, call.cotangents); };
  distribute(in_both_modes(call, mode_vjp), call.wanted, gradients);
}

Vars batch_modes(const Batched& call) {
  return in_both_modes(call, [&](const Function& f) { return map_over(f, call.inputs, call.mapped); });
}

const OpDef& registered_if_training() { return defined_once<if_training_operator>(); }

}  // namespace

OpDef if_training_operator() {
  return {.name = "IfTraining",
          .doc = "Runs `training` on the arguments. The graph's evaluation mode runs `evaluation` in its place.",
          .signature = "arguments…",
          .inputs = {0, Arity::kAny},
          .outputs = {1, Arity::kAny},
          .typed = {},
          .attrs = {required_attr("training", AttrKind::graph), required_attr("evaluation", AttrKind::graph)},
          .infer = infer_modes,
          .lower = [](const Call& call) { return Replay(*call.graph("training"))(call.inputs); },
          // Only a traced graph needs the evaluation branch. Also, the gradient rule would run an impure kernel a
          // second time.
          .rules_cover = [](const Call& call) { return active_tracer() && !call.graph("training")->has_effects; },
          .derivative = {.saves_inputs = InputSet::all(), .vjp = modes_vjp},
          .batch = batch_modes,
          .structure = {.kind = Structure::as_lowered}};
}

bool is_mode_choice(const Node& node) { return node.op == &registered_if_training(); }

}  // namespace detail

using namespace detail;

Vars if_training(const Function& training, const Function& evaluation, const Vars& arguments) {
  if (!active_tracer()) return training(arguments);
  const Branches both = trace_branches("IfTraining", training, evaluation, arguments);
  return registered_if_training().apply_all(both.inputs, {{"training", both.first}, {"evaluation", both.second}},
                                            both.first->outputs.size());
}

}  // namespace spool
