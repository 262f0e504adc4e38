// The operator LinearSolve. If A(θ)·x = b, a cotangent g of x gives b the cotangent y = A⁻ᵀ·g, and θ that of
// -yᵀ·A(θ)·x. y is another LinearSolve, so the rule can be differentiated in its turn, which a solver's own steps often
// cannot: one that stops at once for b = 0 would seem to have no slope there.
#include "linalg/linear_solve.hpp"

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "control/subgraphs.hpp"
#include "reverse/recorder.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view kLinearGraphs[] = {"multiply", "solve", "solve_transposed"};

Shape mapped_flags(const Call& call) { return call.has("mapped") ? call.integers("mapped") : Shape(); }

// The examples of each vmap stay apart. This also checks the attribute that says so.
AxisLabels linear_solve_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  const Shape mapped = mapped_flags(call);
  call.require(mapped.size() % call.size() == 0, "\"mapped\" has {} flags for {} inputs", mapped.size(), call.size());
  Axes next(call.size(), 0);
  for (std::size_t k = 0; k < mapped.size(); ++k) {
    const std::size_t i = k % call.size();
    if (i > 0 && mapped[k] == 0) continue;
    const auto batch = static_cast<std::int64_t>(k / call.size());
    call.require(mapped[k] == 1 && next[i] < call.rank(i) && may_equal(call.shape(i)[next[i]], call.shape()[batch]),
                 "\"mapped\" does not fit input {}, of shape {}", i, call.shape(i));
    labels.inputs[i][next[i]++] = labels.outputs[0][batch] = batch;
  }
  return labels;
}

Types infer_linear_solve(const Call& call) {
  linear_solve_axes(call, {call.type()});
  for (const std::string_view name : kLinearGraphs) {
    if (!call.has(name)) continue;
    const Type result = infer_subgraph(call, name, call.inputs)[0];
    call.require(result.dtype == call.dtype() && may_equal(result.shape, call.shape()), "\"{}\" gives {}, but b is {}",
                 name, describe(result.dtype, result.shape), describe(call.dtype(), call.shape()));
  }
  return {call.type()};
}

Vars run_solver(const Call& call) {
  const bool transposed = call.flag("transposed") && call.has("solve_transposed");
  return Replay(*call.graph(transposed ? "solve_transposed" : "solve"))(call.inputs);
}

void linear_solve_vjp(const Backward& call, std::span<Var> gradients) {
  const bool transposed = call.flag("transposed");
  Vars inputs = call.from(0);
  inputs[0] = call.cotangent();
  const Var adjoint = call.op(inputs, call.attrs.with("transposed", !transposed));
  gradients[0] = adjoint;
  SmallVector<bool, 8> wanted(call.wanted.begin(), call.wanted.end());
  wanted[0] = false;
  if (std::ranges::count(wanted, true) == 0) return;
  inputs[0] = transposed ? adjoint : call.result();
  const Vars seed = {-(transposed ? call.result() : adjoint)};
  distribute(vjp_of(as_function(call.graph("multiply")), inputs, wanted, seed), wanted, gradients);
}

Vars batch_linear_solve(const Batched& call) {
  Vars inputs = call.from(0);
  inputs[0] = with_batch(call, 0);
  SmallVector<bool, 8> mapped(call.mapped.begin(), call.mapped.end());
  mapped[0] = true;
  Attrs attrs = call.attrs.with("mapped", concatenated(Shape(mapped.begin(), mapped.end()), mapped_flags(call)));
  for (const std::string_view name : kLinearGraphs) {
    if (!call.has(name)) continue;
    const auto batched = [&](const Vars& all) { return map_over(as_function(call.graph(name)), all, mapped); };
    attrs = attrs.with(name, trace_closure(batched, types_of(inputs)).graph);
  }
  return {call.op(inputs, attrs)};
}

}  // namespace

// Any point serves but zero, where the gradient of a norm looks for curvature: see reduce/norm_at_zero.cpp.
Function transposed_function(Function linear) {
  return [linear = std::move(linear)](const Var& y) {
    return vjp_of(linear, Vars{ones_like(y)}, SmallVector<bool, 1>(1, true), {&y, 1});
  };
}

Var solve_implicitly(const Function& multiply, const Var& b, const LinearSolver& solver, Symmetry symmetry) {
  const OpDef& definition = defined_once<linear_solve_operator>();
  const auto trace_on_b = [&](const Function& f) { return trace_closure(f, types_of({&b, 1})); };
  std::vector<Closure> closures = {trace_on_b(multiply)};
  Vars inputs = joined({b}, closures[0].captures), constants;
  for (const Var& capture : closures[0].captures) constants.push_back(stop_gradient(capture));
  const Function matrix = [graph = closures[0].graph, &constants](const Var& x) {
    return Replay(*graph)(joined({x}, constants));
  };
  const auto add_solver = [&](const Function& f) {
    closures.push_back(trace_on_b([&](const Var& right) { return solver(f, right); }));
    for (const Var& capture : closures.back().captures) inputs.push_back(stop_gradient(capture));
  };
  add_solver(matrix);
  if (symmetry == Symmetry::unknown) add_solver(transposed_function(matrix));
  Attrs attrs;
  for (std::size_t i = 0, first = 1; i < closures.size(); first += closures[i++].captures.size()) {
    const auto taking_all = [&](const Vars& all) {
      return Replay(*closures[i].graph)(joined({all[0]}, sublist(all, first, closures[i].captures.size())));
    };
    attrs = attrs.with(kLinearGraphs[i], trace_closure(taking_all, types_of(inputs)).graph);
  }
  return definition(inputs, attrs);
}

OpDef linear_solve_operator() {
  return {.name = "LinearSolve",
          .doc =
              "The x for which the linear function `multiply`, or its transpose, gives b. `solve` computes it, or for "
              "the transpose `solve_transposed`, which a symmetric function need not have. Each graph takes a value "
              "like b, and the captures. Only `multiply` is differentiated. For each leading axis of b that is a batch "
              "of separate problems, `mapped` has a flag for each input: whether its next axis is that one.",
          .signature = "b, captures…",
          .inputs = {1, Arity::kAny},
          .types = kFloats,
          .typed = {0},
          .attrs = {required_attr("multiply", AttrKind::graph), required_attr("solve", AttrKind::graph),
                    optional_attr("solve_transposed", AttrKind::graph), flag_attr("transposed", false),
                    optional_attr("mapped", AttrKind::integers)},
          .infer = infer_linear_solve,
          .lower = run_solver,
          .derivative = {.saves_inputs = InputSet::all(), .saves_outputs = true, .vjp = linear_solve_vjp},
          .batch = batch_linear_solve,
          .structure = {.axes = linear_solve_axes}};
}

}  // namespace spool::detail
