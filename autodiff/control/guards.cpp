#include "control/guards.hpp"

#include <set>
#include <spool/extend.hpp>

#include "dispatch/inference.hpp"

namespace spool::detail {
namespace {

// A size as a vector of one element, if it is fixed or one of the values has it.
std::optional<Var> size_from(Dim size, std::span<const Var> values) {
  if (is_known(size)) return to_tensor({size});
  for (const Var& value : values) {
    const auto* found = std::find(dims(value).begin(), dims(value).end(), size);
    if (found != dims(value).end()) return extent(value, found - dims(value).begin());
  }
  return {};
}

// Whether every symbolic size in the graph is the size of some input. Any other could not be passed from one guarded
// segment to the next.
bool inputs_give_all_sizes(const GraphData& graph) {
  std::set<Dim> given;
  for (const ValueId input : graph.inputs)
    given.insert(graph.type(input).shape().begin(), graph.type(input).shape().end());
  return std::all_of(graph.values.begin(), graph.values.end(), [&](const Value& value) {
    return std::all_of(value.type.shape().begin(), value.type.shape().end(),
                       [&](Dim size) { return is_known(size) || given.contains(size); });
  });
}

// What inference knows of a value's elements, as a constant or from the sizes of `values`.
std::optional<Var> known_value(const Tensor& type, std::span<const Var> values) {
  const Tensor known = known_elements(type);
  if (!known.defined()) return {};
  if (!has_symbols(known)) return known;
  Vars sizes;
  for (const Dim element : known.to_vector<Dim>()) {
    const std::optional<Var> size = size_from(element, values);
    if (!size) return {};
    sizes.push_back(*size);
  }
  return reshape(concat(sizes), known.shape());
}

bool is_plain_branch(const Node& node) {
  const AttrValue* same_shapes = node.attrs.find("same_shapes");
  return node.op->control_flow == ControlFlow::branch && (!same_shapes || std::get<bool>(*same_shapes));
}

// An If node together with those in its branches, in theirs, and so on.
struct Nest {
  explicit Nest(const Attrs& attrs) {
    for (const char* name : {"then_branch", "else_branch"}) {
      for (const Node& node : std::get<Subgraph>(*attrs.find(name))->nodes) {
        if (!is_plain_branch(node)) continue;
        const Nest inner(node.attrs);
        count += inner.count;
        depth = std::max(depth, 1 + inner.depth);
      }
    }
  }

  std::int64_t count = 1;
  std::int64_t depth = 1;
};

Vars flat_if(const Var& active, const Call& call);
Vars flat_function(const Var& active, const Function& f, const Vars& arguments);

// A call with effects, which runs only when `active`, and whose gradient does not run it again.
Vars run_once_if(const Var& active, const Call& call) {
  const auto with_inputs = [&](const Vars& inputs) { return Call{call.op, inputs, call.attrs, call.outputs}; };
  if (call.op.lower)
    return flat_function(
        active, [&](const Vars& inputs) { return lower(with_inputs(inputs)); }, call.from(0));
  if (call.op.derivative.unfold) {
    const auto unfolded = [&](const Vars& inputs) {
      const std::optional<Vars> results = call.op.derivative.unfold(with_inputs(inputs));
      if (!results) refuse_to_repeat_effects(call);
      return *results;
    };
    return flat_function(active, unfolded, call.from(0));
  }
  const Function guarded = [&](const Vars& inputs) {
    return run_if(
        active, [&](const Vars& given) { return call.with_inputs(given); }, inputs);
  };
  if (!call.op.derivative.vjp) return guarded(call.from(0));
  const auto rule = [&](const Vars& inputs, const Vars& outputs, const Vars& cotangents) {
    return run_if(active, rule_as_function(call), joined(joined(inputs, outputs), cotangents));
  };
  return custom_vjp(guarded, rule)(call.from(0));
}

// Applies a graph so that each segment of nodes between its If nodes and effects runs only when `active`.
class GuardedReplay {
 public:
  GuardedReplay(const GraphData& graph, Var active)
      : graph_(graph), active_(std::move(active)), values_(graph.values.size()), last_use_(graph.values.size()) {
    for (std::size_t n = 0; n < graph.nodes.size(); ++n) {
      for (const ValueId input : graph.nodes[n].inputs) last_use_[input] = n;
    }
    for (const ValueId output : graph.outputs) last_use_[output] = graph.nodes.size();
  }

  Vars operator()(const Vars& arguments) && {
    for (std::size_t i = 0; i < arguments.size(); ++i) values_[graph_.inputs[i]] = arguments[i];
    std::copy_if(arguments.begin(), arguments.end(), std::back_inserter(sized_),
                 [](const Var& argument) { return !is_known(dims(argument)); });
    for (const ValueId constant : graph_.constants) values_[constant] = graph_.type(constant);
    std::size_t first = 0;
    for (std::size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      if (!is_plain_branch(node) && !has_effects(*node.op, node.attrs)) continue;
      apply_segment(std::exchange(first, n + 1), n);
      const Scoped origin(context.origin, &node.origin);
      const Vars inputs = values_of(node.inputs);
      const Call call{*node.op, inputs, node.attrs, node.outputs};
      const Vars results = is_plain_branch(node) ? flat_if(active_, call) : run_once_if(active_, call);
      std::copy(results.begin(), results.end(), values_.begin() + node.first_output);
    }
    apply_segment(first, graph_.nodes.size());
    return values_of(graph_.outputs);
  }

 private:
  Vars values_of(std::span<const ValueId> ids) const {
    Vars vars;
    for (const ValueId id : ids) vars.push_back(values_[id]);
    return vars;
  }

  void apply_segment(std::size_t first, std::size_t end) {
    const std::span<const Node> nodes = std::span(graph_.nodes).subspan(first, end - first);
    std::vector<ValueId> needed_later;
    for (const Node& node : nodes) {
      for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
        if (last_use_[id] >= end) needed_later.push_back(id);
      }
    }
    if (needed_later.empty()) return;
    const auto segment = [&](const Vars&) {
      for (const Node& node : nodes) {
        const Scoped origin(context.origin, &node.origin);
        apply({*node.op, values_of(node.inputs), node.attrs, node.outputs}, &values_[node.first_output]);
      }
      return values_of(needed_later);
    };
    const Vars results = run_if(active_, segment, sized_);
    for (std::size_t k = 0; k < results.size(); ++k) {
      // The results of an If have no known elements, and these may decide a shape.
      values_[needed_later[k]] = known_value(graph_.type(needed_later[k]), sized_).value_or(results[k]);
    }
  }

  const GraphData& graph_;
  Var active_;
  Vars values_;
  /// The arguments that have named sizes.
  Vars sized_;
  std::vector<std::size_t> last_use_;
};

Vars flat_function(const Var& active, const Function& f, const Vars& arguments) {
  const Closure traced = trace_closure(f, types_of(arguments));
  if (!inputs_give_all_sizes(*traced.graph) && !traced.graph->has_effects)
    return run_if(active, as_function(traced.graph), joined(arguments, traced.captures));
  return GuardedReplay(*traced.graph, active)(joined(arguments, traced.captures));
}

// The results are meaningless unless `active` is true.
Vars flat_if(const Var& active, const Call& call) {
  const Var condition = reshape(call[0], Shape());
  Vars results = flat_function(active && condition, as_function(call.graph("then_branch")), call.from(1));
  const Vars others = flat_function(active && !condition, as_function(call.graph("else_branch")), call.from(1));
  for (std::size_t j = 0; j < results.size(); ++j) results[j] = where(condition, results[j], others[j]);
  return results;
}

}  // namespace

Vars run_if(const Var& active, const Function& f, const Vars& arguments) {
  const Closure work = trace_closure(f, types_of(arguments));
  const Vars inputs = joined(arguments, work.captures);
  // Where an output's size is known only by running `f`, the zeros get size 1, which broadcasts.
  BranchShapes shapes = BranchShapes::same;
  const auto idle = [&](const Vars& given) {
    Vars zeros;
    for (const ValueId output : work.graph->outputs) {
      const Tensor& type = work.graph->type(output);
      Vars sizes = {to_tensor({})};
      for (const Dim size : type.shape()) {
        const std::optional<Var> found = size_from(size, given);
        if (!found) shapes = BranchShapes::free;
        sizes.push_back(found.value_or(to_tensor({1})));
      }
      zeros.push_back(filled(0, type.dtype(), settled(concat(sizes))));
    }
    return zeros;
  };
  const Closure nothing = trace_closure(idle, types_of(inputs));
  return apply_if(active, work.graph, nothing.graph, inputs, shapes);
}

// A branch that is just one kernel with no gradient rule is exempt: nothing is differentiated, so it is never run
// again.
bool must_not_repeat(const GraphData& branch) {
  return branch.has_effects && (branch.nodes.size() > 1 || branch.nodes[0].op->derivative.kind != Derivative::missing);
}

std::optional<Vars> flatten_branches(const Call& call) {
  const GraphData &if_true = *call.graph("then_branch"), &if_false = *call.graph("else_branch");
  if (!call.flag("same_shapes")) return {};
  const Nest nest(call.attrs);
  // Once flattened, every branch has a small cost whether or not it is taken. That pays for a deep chain of branches,
  // but not for a balanced tree.
  const bool pays =
      nest.depth * nest.depth > 4 * nest.count && inputs_give_all_sizes(if_true) && inputs_give_all_sizes(if_false);
  if (!pays && !must_not_repeat(if_true) && !must_not_repeat(if_false)) return {};
  return flat_if(scalar(true), call);
}

}  // namespace spool::detail
