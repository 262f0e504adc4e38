#include "control/subgraphs.hpp"

#include "control/assigning.hpp"
#include "dispatch/inference.hpp"

namespace spool::detail {
namespace {

// The types that the graph declares, if the arguments are like its inputs but for the names of their sizes. Inference
// recurses, so repeating it at each level of nested subgraphs would take quadratic time.
std::optional<Types> declared_types(const GraphData& graph, std::span<const Var> arguments) {
  std::map<Dim, Dim> renamed;
  const auto matches = [&](Dim declared, Dim given) {
    if (is_known(declared) || is_known(given)) return declared == given;
    return renamed.try_emplace(declared, given).first->second == given;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& declared = graph.type(graph.inputs[i]);
    if (!std::ranges::equal(declared.shape(), dims(arguments[i]), matches)) return {};
    const Tensor assumed = known_elements(declared);
    if (!assumed.defined()) continue;
    const Tensor given = known_elements(arguments[i]);
    if (!given.defined() || !std::ranges::equal(assumed.to_vector<Dim>(), given.to_vector<Dim>(), matches)) return {};
  }
  Types types;
  for (const ValueId output : graph.outputs) {
    types.push_back({graph.type(output).dtype(), graph.type(output).shape()});
    for (Dim& size : types.back().shape) {
      if (is_known(size)) continue;
      if (!renamed.contains(size)) return {};
      size = renamed.at(size);
    }
  }
  return types;
}

}  // namespace

Types infer_subgraph(const Call& call, std::string_view attribute, std::span<const Var> arguments) {
  const Subgraph& graph = call.graph(attribute);
  call.require(graph->inputs.size() == arguments.size(), "\"{}\" has {} inputs, but needs {}", attribute,
               graph->inputs.size(), arguments.size());
  call.require(graph->outputs.size() == call.outputs, "\"{}\" has {} outputs, but needs {}", attribute,
               graph->outputs.size(), call.outputs);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& declared = graph->type(graph->inputs[i]);
    if (declared.dtype() == arguments[i].dtype() && may_equal(declared.shape(), dims(arguments[i]))) continue;
    call.fail("input {} of \"{}\" is {}, but gets {}", i, attribute, describe(declared.dtype(), declared.shape()),
              describe(arguments[i].dtype(), dims(arguments[i])));
  }
  if (std::optional<Types> declared = declared_types(*graph, arguments)) return std::move(*declared);
  Types types;
  for (const Var& result : infer_function(as_function(graph), arguments))
    types.push_back({result.dtype(), dims(result)});
  return types;
}

Branches trace_branches(std::string_view op, const Function& first, const Function& second, const Vars& arguments) {
  const Closure one = trace_closure(first, types_of(arguments));
  return pair_branches(op, one, trace_closure(second, types_of(arguments)), arguments);
}

Branches pair_branches(std::string_view op, const Closure& one, const Closure& other, const Vars& arguments) {
  const std::size_t results = one.graph->outputs.size();
  if (results == 0 || results != other.graph->outputs.size())
    fail("{}: the branches have {} and {} results", op, results, other.graph->outputs.size());
  const Vars inputs = joined(joined(arguments, one.captures), other.captures);
  const auto taking_all = [&](const Closure& branch, std::size_t first_capture) {
    const auto select = [&](const Vars& all) {
      return Replay(*branch.graph)(
          joined(sublist(all, 0, arguments.size()), sublist(all, first_capture, branch.captures.size())));
    };
    return trace_closure(select, types_of(inputs)).graph;
  };
  return {taking_all(one, arguments.size()), taking_all(other, arguments.size() + one.captures.size()), inputs};
}

Function rule_as_function(const Call& call) {
  return [&op = call.op, attrs = call.attrs, inputs = call.size(), outputs = call.outputs](const Vars& all) {
    const std::span<const Var> values = all;
    SmallVector<bool, 8> wanted;
    for (const Var& input : values.first(inputs)) wanted.push_back(is_float(input.dtype()));
    Vars gradients(inputs);
    op.derivative.vjp(
        {{op, values.first(inputs), attrs, outputs}, values.subspan(inputs, outputs), values.last(outputs), wanted},
        gradients);
    return gradients;
  };
}

void refuse_to_repeat_effects(const Call& call) {
  call.fail(
      "its gradient would run a user's kernel a second time, which might give other results. Declare the operator with "
      "`.pure = true` if it cannot, or else call it outside and pass its results in");
}

Vars with_stand_ins(const Var& selected, Vars inputs, std::span<const bool> mapped) {
  // argmax refuses an empty axis, so one element is appended in case the batch is empty.
  const Var first_selected = argmax(concat({cast(selected, int32), zeros({1}, int32)}), 0, /*keepdims=*/true);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!mapped[i]) continue;
    const Var stand_in = gather(stop_gradient(inputs[i]), first_selected, 0);
    inputs[i] = reshape_like(where(with_example_rank(selected, inputs[i].rank() - 1), inputs[i], stand_in), inputs[i]);
  }
  return inputs;
}

void distribute(std::span<const Var> values, std::span<const bool> wanted, std::span<Var> gradients) {
  for (std::size_t i = 0, next = 0; i < gradients.size(); ++i) {
    if (wanted[i]) gradients[i] = values[next++];
  }
}

}  // namespace spool::detail
