// custom_vjp. The function runs on arguments whose gradients are stopped, and a CustomGradient node, which is the
// identity on its results, then ties them to the arguments again through the rule.
#include <spool/extend.hpp>

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "control/subgraphs.hpp"
#include "extend/rules.hpp"

namespace spool {
namespace detail {
namespace {

Vars attach(const Function& rule, const Vars& xs, const Vars& ys) {
  const OpDef& definition = defined_once<custom_gradient_operator>();
  std::vector<Tensor> types = types_of(joined(xs, ys));
  for (const Var& y : ys) types.push_back(make_abstract(y.dtype(), dims(y)));
  const Closure traced = trace_closure(rule, types);
  return definition.apply_all(joined(joined(ys, xs), traced.captures), {{"rule", traced.graph}}, ys.size());
}

std::size_t argument_count(const Call& call) { return call.graph("rule")->outputs.size(); }

Types infer_custom(const Call& call) {
  const std::size_t count = argument_count(call);
  call.require(call.size() >= call.outputs + count, "has {} inputs for {} results and {} arguments", call.size(),
               call.outputs, count);
  const std::size_t expected = call.size() + call.outputs;
  call.require(call.graph("rule")->inputs.size() == expected, "\"rule\" has {} inputs, but needs {}",
               call.graph("rule")->inputs.size(), expected);
  Types types;
  for (std::size_t j = 0; j < call.outputs; ++j) types.push_back(call.type(j));
  return types;
}

// The cotangents are also passed to the results as `f` computed them, so that gradients reach whatever `f` captured.
void custom_vjp(const Backward& call, std::span<Var> gradients) {
  const std::size_t count = argument_count(call);
  const Vars arguments =
      joined(joined(sublist(call.inputs, call.outputs, count), call.results), filled_cotangents(call));
  const Vars vjps = Replay(*call.graph("rule"))(joined(arguments, call.from(call.outputs + count)));
  std::copy(vjps.begin(), vjps.end(), std::copy(call.cotangents.begin(), call.cotangents.end(), gradients.begin()));
}

Vars batch_custom(const Batched& call) {
  const std::size_t count = argument_count(call);
  const Vars inputs = all_with_batch(call);
  const auto rule = [&](const Vars& arguments) {
    const Vars all = joined(arguments, sublist(inputs, call.outputs + count));
    return map_over(as_function(call.graph("rule")), all, SmallVector<bool, 8>(all.size(), true));
  };
  return attach(rule, sublist(inputs, call.outputs, count), sublist(inputs, 0, call.outputs));
}

}  // namespace

OpDef custom_gradient_operator() {
  return {.name = "CustomGradient",
          .doc =
              "The results themselves. `rule` maps arguments, results, cotangents and captures to the arguments' "
              "cotangents.",
          .signature = "results…, arguments…, captures…",
          .inputs = {1, Arity::kAny},
          .outputs = {1, Arity::kAny},
          .typed = {},
          .attrs = {required_attr("rule", AttrKind::graph)},
          .infer = infer_custom,
          .lower = [](const Call& call) { return sublist(call.inputs, 0, call.outputs); },
          .derivative = {.saves_inputs = InputSet::all(), .saves_outputs = true, .vjp = custom_vjp},
          .batch = batch_custom,
          .structure = {.kind = Structure::custom_rule}};
}

}  // namespace detail

using namespace detail;

Function custom_vjp(Function f, VjpRule rule) {
  return [f = std::move(f), rule = std::move(rule)](const Vars& xs) {
    Vars stopped;
    for (const Var& x : xs) stopped.push_back(stop_gradient(x));
    Vars ys = f(stopped);
    if (ys.empty() || xs.empty() || !(context.top || others_are_recording())) return ys;
    const auto spread = [&](const Vars& all) {
      return apply_rule("custom_vjp", rule, sublist(all, 0, xs.size()), sublist(all, xs.size(), ys.size()),
                        sublist(all, xs.size() + ys.size()));
    };
    return attach(spread, xs, ys);
  };
}

}  // namespace spool
