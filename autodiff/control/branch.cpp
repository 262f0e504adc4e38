// If and Checkpoint, which each run a subgraph once.
#include <spool/control.hpp>

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "control/assigning.hpp"
#include "control/guards.hpp"
#include "dispatch/inference.hpp"
#include "dispatch/parameters.hpp"
#include "op/emission.hpp"
#include "reverse/recorder.hpp"

namespace spool {
namespace detail {
namespace {

// A result may be one of the subgraph's constants. It is copied, so that the caller cannot write to the graph through
// it.
Vars results_of(const Subgraph& graph, std::span<const Var> arguments) {
  Vars results = Replay(*graph)(arguments);
  for (Var& result : results) {
    const Tensor& tensor = tensor_of(result);
    const bool is_constant = is_plain(result) && !is_abstract(tensor) && !has_provenance(tensor);
    result = is_constant && tensor.size() <= kMaxKnownElements ? tensor.clone() : current_value(result);
  }
  return results;
}

bool run_subgraph(const Subgraph& graph, std::span<const Var> arguments, Var* outputs) {
  for (Var& result : results_of(graph, arguments)) *outputs++ = std::move(result);
  return true;
}

// A function without arguments that computes the cotangents of the subgraph's wanted inputs. It captures what it needs.
Function subgraph_vjp(const Backward& call, std::string_view attribute, std::size_t first) {
  return [&call, attribute, first] {
    return vjp_of(as_function(call.graph(attribute)), call.inputs.subspan(first), call.wanted.subspan(first),
                  call.cotangents);
  };
}

Function mapped(const Batched& call, std::string_view attribute, std::size_t first) {
  return [&call, attribute, first] {
    const Function f = as_function(call.graph(attribute));
    return map_over([&](const Vars& inputs) { return f(sublist(inputs, first)); }, call.inputs, call.mapped);
  };
}

// A subgraph that takes the call's inputs from `first` on, and gives its outputs.
auto emitter_of(const Emission& call, std::string_view attribute, std::size_t first) {
  std::vector<Tensor> types;
  for (const Var& argument : call.inputs.subspan(first)) types.push_back(tensor_of(argument));
  return [&call, first, graph = call.subgraph(attribute, types, call.results)] {
    graph.emit(call.input_arrays.subspan(first), call.output_arrays);
  };
}

void emit_if(const Emission& call) {
  const auto if_true = emitter_of(call, "then_branch", 1), if_false = emitter_of(call, "else_branch", 1);
  call.code.when(*call.input(0, "condition"), if_true, if_false);
}

void emit_checkpoint(const Emission& call) { emitter_of(call, "body", 0)(); }

BranchShapes branch_shapes(const Call& call) {
  return call.flag("same_shapes") ? BranchShapes::same : BranchShapes::free;
}

Dim common_size(Dim a, Dim b) { return a == b ? a : fresh_symbol(); }

Types infer_if(const Call& call) {
  call.require(call.dtype() == boolean && may_equal(product(call.shape()), 1),
               "the condition is {}, but must be one bool", describe(call.dtype(), call.shape()));
  if (const auto branch = settled_branch(call)) return infer_subgraph(call, *branch, call.inputs.subspan(1));
  const bool same = branch_shapes(call) == BranchShapes::same;
  Types types = infer_subgraph(call, "then_branch", call.inputs.subspan(1));
  const Types others = infer_subgraph(call, "else_branch", call.inputs.subspan(1));
  for (std::size_t j = 0; j < types.size(); ++j) {
    Shape& shape = types[j].shape;
    const bool fits = same ? may_equal(shape, others[j].shape) : shape.size() == others[j].shape.size();
    if (types[j].dtype != others[j].dtype || !fits) {
      call.fail("result {} is {} in one branch, but {} in the other", j, describe(types[j].dtype, shape),
                describe(others[j].dtype, others[j].shape));
    }
    std::transform(shape.begin(), shape.end(), others[j].shape.begin(), shape.begin(),
                   same ? better_known : common_size);
  }
  return types;
}

// Runs one branch on a whole batch, of which only the `selected` examples matter, or skips it if there are none.
Vars batch_masked_branch(const Batched& call, std::string_view attribute, const Var& selected) {
  if (dims(selected)[0] == 0) return mapped(call, attribute, 1)(Vars());
  const auto branch = [&](const Vars& given) {
    const Vars inputs = joined({given[0]}, with_stand_ins(given[0], sublist(given, 1), call.mapped.subspan(1)));
    return mapped({{call.op, inputs, call.attrs, call.outputs}, call.mapped, call.count}, attribute, 1)(Vars());
  };
  return run_if(any_of(selected), branch, joined({selected}, call.inputs.subspan(1)));
}

// Where the examples disagree, each picks its own branch's result.
Vars batch_if(const Batched& call) {
  if (!call.mapped[0])
    return choose(call[0], mapped(call, "then_branch", 1), mapped(call, "else_branch", 1), {}, branch_shapes(call));
  const Var conditions = reshape(call[0], call.count);
  Vars results = batch_masked_branch(call, "then_branch", conditions);
  const Vars others = batch_masked_branch(call, "else_branch", !conditions);
  for (std::size_t j = 0; j < results.size(); ++j) {
    call.require(branch_shapes(call) == BranchShapes::same || dims(results[j]) == dims(others[j]),
                 "vmap needs result {} to have the same shape in both branches", j);
    results[j] = where(with_example_rank(conditions, results[j].rank() - 1), results[j], others[j]);
  }
  return results;
}

// A tape can simply record the branch that runs, if that is known.
std::optional<Vars> unfold_if(const Call& call) {
  infer_if(call);
  if (!is_abstract(tensor_of(call[0])) && !is_traced_parameter(call[0]))
    return results_of(call.graph(tensor_of(call[0]).item<bool>() ? "then_branch" : "else_branch"),
                      call.inputs.subspan(1));
  return flatten_branches(call);
}

void if_vjp(const Backward& call, std::span<Var> gradients) {
  if (must_not_repeat(*call.graph("then_branch")) || must_not_repeat(*call.graph("else_branch")))
    refuse_to_repeat_effects(call);
  const auto branch = settled_branch(call);
  distribute(branch ? subgraph_vjp(call, *branch, 1)(Vars())
                    : choose(call[0], subgraph_vjp(call, "then_branch", 1), subgraph_vjp(call, "else_branch", 1), {},
                             branch_shapes(call)),
             call.wanted, gradients);
}

}  // namespace

std::optional<std::string_view> settled_branch(const Call& call) {
  const Tensor condition = branch_shapes(call) == BranchShapes::free ? known_elements(call[0]) : Tensor();
  if (!condition.defined()) return {};
  return condition.item<bool>() ? "then_branch" : "else_branch";
}

OpDef if_operator() {
  return {.name = "If",
          .doc =
              "Runs one of two subgraphs on the arguments, as a one-element bool says. Without `same_shapes`, their "
              "results need agree only in type and rank.",
          .signature = "condition, arguments…",
          .inputs = {1, Arity::kAny},
          .outputs = {1, Arity::kAny},
          .typed = {},
          .attrs = {required_attr("then_branch", AttrKind::graph), required_attr("else_branch", AttrKind::graph),
                    flag_attr("same_shapes", true)},
          .control_flow = ControlFlow::branch,
          .infer = infer_if,
          .execution = {.evaluate =
                            [](const Call& call, Var* outputs) {
                              infer_if(call);
                              return run_subgraph(
                                  call.graph(tensor_of(call[0]).item<bool>() ? "then_branch" : "else_branch"),
                                  call.inputs.subspan(1), outputs);
                            },
                        .emit = emit_if},
          .derivative = {.saves_inputs = InputSet::all(), .vjp = if_vjp, .unfold = unfold_if},
          .batch = batch_if};
}

OpDef checkpoint_operator() {
  // The rule is a Checkpoint too, so that the compiler cannot merge its recomputation with the forward pass.
  return {
      .name = "Checkpoint",
      .doc = "Runs `body` on the arguments. Its gradient runs it again, and so keeps none of its intermediate values.",
      .signature = "arguments…",
      .inputs = {0, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .typed = {},
      .attrs = {required_attr("body", AttrKind::graph)},
      .control_flow = ControlFlow::call,
      .infer = [](const Call& call) { return infer_subgraph(call, "body", call.inputs); },
      .execution = {.evaluate = [](const Call& call,
                                   Var* outputs) { return run_subgraph(call.graph("body"), call.inputs, outputs); },
                    .emit = emit_checkpoint},
      .derivative = {.saves_inputs = InputSet::all(),
                     .vjp =
                         [](const Backward& call, std::span<Var> gradients) {
                           distribute(checkpoint(subgraph_vjp(call, "body", 0))(Vars()), call.wanted, gradients);
                         },
                     .unfold = [](const Call& call) -> std::optional<Vars> {
                       if (!has_effects(call.op, call.attrs)) return {};
                       return results_of(call.graph("body"), call.inputs);
                     }},
      .batch = [](const Batched& call) { return checkpoint(mapped(call, "body", 0))(Vars()); }};
}

}  // namespace detail

using namespace detail;

Vars detail::choose(const Var& condition, const Function& if_true, const Function& if_false, const Vars& arguments,
                    BranchShapes shapes) {
  const AssigningClosure one = trace_assigning(if_true, types_of(arguments));
  const AssigningClosure other = trace_assigning(if_false, types_of(arguments));
  const Vars assigned = assigned_by_either(one, other);
  if (assigned.empty()) {
    const Branches both = pair_branches("If", one.closure, other.closure, arguments);
    return apply_if(condition, both.first, both.second, both.inputs, shapes);
  }
  if (one.results() != other.results()) fail("If: the branches have {} and {} results", one.results(), other.results());
  const Vars before = snapshots_of(assigned);
  const auto pure = [&](const AssigningClosure& branch) -> Function {
    return [&](const Vars& given) { return branch.call_with(given, assigned, before); };
  };
  return assign_results(choose(condition, pure(one), pure(other), arguments, shapes), one.results(), assigned);
}

Vars detail::apply_if(const Var& condition, const Subgraph& if_true, const Subgraph& if_false, const Vars& arguments,
                      BranchShapes shapes) {
  const OpDef& definition = defined_once<if_operator>();
  Attrs attrs{{"then_branch", if_true}, {"else_branch", if_false}};
  if (shapes == BranchShapes::free) attrs = attrs.with("same_shapes", false);
  return definition.apply_all(joined({condition}, arguments), attrs, if_true->outputs.size());
}

Vars cond(const Operand& condition, const Function& if_true, const Function& if_false, const Vars& arguments) {
  return choose(var_of(condition), if_true, if_false, arguments, BranchShapes::same);
}

Function checkpoint(Function f) {
  return [f = std::move(f)](const Vars& arguments) {
    const OpDef& definition = defined_once<checkpoint_operator>();
    const AssigningClosure traced = trace_assigning(f, types_of(arguments));
    if (!traced.assigned.empty()) {
      const Vars before = snapshots_of(traced.assigned);
      const auto pure = [&](const Vars& given) { return traced.call_with(given, traced.assigned, before); };
      return assign_results(checkpoint(pure)(arguments), traced.results(), traced.assigned);
    }
    const Closure& body = traced.closure;
    if (body.graph->outputs.empty()) return Vars();
    return definition.apply_all(joined(arguments, body.captures), {{"body", body.graph}}, body.graph->outputs.size());
  };
}

}  // namespace spool
