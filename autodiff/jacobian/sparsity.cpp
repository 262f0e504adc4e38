// Which elements of the arguments each element of the result may depend on.
//
// The graph is replayed under an interpreter that computes constants, follows lowerings and subgraphs, and leaves
// every other operator to propagation.hpp.
#include "jacobian/sparsity.hpp"

#include <bit>

#include "control/subgraphs.hpp"
#include "core/shapes.hpp"
#include "dispatch/inference.hpp"
#include "jacobian/propagation.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

// Fewer steps of a scan are not worth the test for skipping them.
constexpr Dim kMinSkippedSteps = 4;

class SparsityTracker final : public Interpreter {
 public:
  explicit SparsityTracker(IndexSets& sets) : sets_(sets) {
    activate();
    flow_.emplace(sets, id());
  }

  Propagation& flow() { return *flow_; }

  void process(const Call& call, Var* outputs) override {
    const OpDef& op = call.op;
    bool constant = true;
    bool dependent = false;
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (op.shape_only.has(i)) continue;
      constant = constant && has_elements(call[i]);
      dependent = dependent || flow().depends(call[i]);
    }
    if (constant && has_known_shapes(call) && !has_effects(op, call.attrs)) {
      const auto outside = suspend();
      return apply(call, outputs);
    }
    dependent = dependent && op.is_differentiable();
    // An operator's own gradient rule may differ from that of its lowering, so the lowering is followed only if it is
    // what gets differentiated.
    const bool is_lowered = op.lower && !(op.derivative.vjp && op.uses_rules(call));
    if (dependent && (is_lowered || op.structure.kind == Structure::as_lowered)) return apply_lowered(call, outputs);
    if (dependent && op.structure.kind == Structure::custom_rule) return follow_rule(call, outputs);

    SmallVector<Tensor, 2> types(call.outputs);
    Types results;
    {
      const auto outside = suspend();
      infer_outputs(call, types.data());
    }
    for (const Tensor& type : types) results.push_back({type.dtype(), type.shape()});
    std::vector<SetTerms> followed;
    Vars known(call.outputs);
    if (dependent && op.is_control_flow()) followed = follow_subgraphs(call, results, known);

    const auto outside = suspend();
    for (std::size_t j = 0; j < call.outputs; ++j) {
      SetTerms terms;
      if (dependent && is_float(results[j].dtype))
        terms = followed.empty() ? flow().through(call, results, j) : std::move(followed[j]);
      outputs[j] = known[j].defined() ? known[j] : flow().unknown(types[j], std::move(terms));
    }
  }

 private:
  // The sets of each output, or nothing if the subgraphs cannot be followed. `known` gets any output that is found
  // to be a constant.
  std::vector<SetTerms> follow_subgraphs(const Call& call, const Types& results, Vars& known) {
    const bool fixed =
        has_known_shapes(call) && std::ranges::all_of(results, [](const Type& type) { return is_known(type.shape); });
    switch (call.op.control_flow) {
      case ControlFlow::call: return either_of({follow(Replay(*call.graph("body")), call.from(0))}, results);
      case ControlFlow::branch: return follow_branches(call, results);
      case ControlFlow::loop: return fixed ? follow_scan(call, results, known) : std::vector<SetTerms>();
      case ControlFlow::while_loop: return fixed ? follow_while(call, results) : std::vector<SetTerms>();
      default: return {};
    }
  }

  Var without_elements(const Var& var) {
    return owns(var) ? var : flow().unknown(make_abstract(var.dtype(), dims(var)));
  }

  Vars follow(const Replay& subgraph, Vars arguments) {
    try {
      return subgraph(arguments);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      // A subgraph may fail on constants for which it never runs. It then sees only their types.
      for (Var& argument : arguments) argument = without_elements(argument);
      return subgraph(arguments);
    }
  }

  // The sets of outputs that come from any one of several lists of values.
  std::vector<SetTerms> either_of(const std::vector<Vars>& alternatives, const Types& results) {
    std::vector<SetTerms> terms(results.size());
    for (const Vars& values : alternatives) {
      for (std::size_t j = 0; j < results.size(); ++j) {
        if (!flow().depends(values[j])) continue;
        const Tensor sets = flow().compact_sets(values[j]);
        terms[j].push_back(is_known(results[j].shape) ? sets : sets_.reduce(sets, {}));
      }
    }
    return terms;
  }

  std::vector<SetTerms> follow_branches(const Call& call, const Types& results) {
    const auto branch = [&](std::string_view name) { return follow(Replay(*call.graph(name)), call.from(1)); };
    if (has_elements(call[0]))
      return either_of({branch(tensor_of(call[0]).item<bool>() ? "then_branch" : "else_branch")}, results);
    // Without this flag, a branch that does not run need not fit its arguments.
    if (!call.flag("same_shapes")) return {};
    return either_of({branch("then_branch"), branch("else_branch")}, results);
  }

  bool have_same_sets(std::span<const Var> a, std::span<const Var> b) {
    for (std::size_t j = 0; j < a.size(); ++j) {
      if (!sets_.same(flow().sets_of(a[j]), flow().sets_of(b[j]))) return false;
    }
    return true;
  }

  // A scan is followed step by step, so that a stencil's band grows only as far as it does, and constant indices stay
  // known. Steps that can only repeat the last one's sets are skipped, unless they stack constant indices, as
  // the gradient of a lookup does.
  std::vector<SetTerms> follow_scan(const Call& call, const Types& results, Vars& known) {
    const ScanParts parts(call);
    const Replay body(*call.graph("body"));
    const std::size_t own = parts.states + parts.sequences;
    const auto row_at = [&](Dim step) { return call.flag("reverse") ? parts.length - 1 - step : step; };
    const auto repeats = [&](Dim step, Dim later) {
      return std::ranges::all_of(call.inputs.subspan(parts.states, parts.sequences), [&](const Var& sequence) {
        const auto row = [&](Dim at) { return flow().sets_of(sequence).sliced(0, row_at(at), row_at(at) + 1); };
        return !flow().depends(sequence) || same_elements(row(step), row(later));
      });
    };

    Vars arguments = call.from(0);
    std::vector<SetTerms> terms(call.outputs);
    std::vector<Vars> indices(call.outputs);
    for (Dim step = 0, followed = 1; step < parts.length; ++followed) {
      for (std::size_t i = parts.states; i < own; ++i)
        arguments[i] = squeeze(slice(call[i], 0, row_at(step), row_at(step) + 1), {0});
      const Vars values = follow(body, arguments);
      for (std::size_t j = 0; j < call.outputs; ++j) {
        if (dims(values[j]) != part(results[j].shape, j < parts.states ? 0 : 1, results[j].shape.size())) return {};
      }

      bool stacks_indices = false;
      for (std::size_t j = parts.states; j < call.outputs; ++j) {
        if (!kIndices.has(results[j].dtype) || !has_elements(values[j]) || std::ssize(indices[j]) != step) continue;
        indices[j].push_back(values[j]);
        stacks_indices = true;
      }

      Dim end = step + 1;
      if (!stacks_indices && std::has_single_bit(static_cast<std::uint64_t>(followed)) &&
          have_same_sets(std::span(values).first(parts.states), arguments)) {
        while (end < parts.length && repeats(step, end)) ++end;
        // Later steps have other constants, so the sets must not owe anything to those of this one.
        for (std::size_t i = 0; i < own; ++i) arguments[i] = without_elements(arguments[i]);
        if (end - step < kMinSkippedSteps || !have_same_sets(values, follow(body, arguments))) end = step + 1;
        if (end > step + 1) followed = 0;
      }

      const Dim first = std::min(row_at(step), row_at(end - 1));
      for (std::size_t j = parts.states; j < call.outputs; ++j) {
        if (!flow().depends(values[j])) continue;
        if (terms[j].empty()) terms[j].push_back(zeros(results[j].shape, int32));
        Tensor rows = terms[j][0].sliced(0, first, first + end - step);
        rows.copy_from(flow().compact_sets(values[j]).broadcast_to(rows.shape()));
      }
      // A constant state, such as a counter, is no longer known once steps have been skipped.
      for (std::size_t j = 0; j < parts.states; ++j)
        arguments[j] = end > step + 1 ? without_elements(values[j]) : values[j];
      step = end;
    }
    for (std::size_t j = 0; j < parts.states; ++j) {
      if (flow().depends(arguments[j])) terms[j].push_back(flow().compact_sets(arguments[j]));
    }
    for (std::size_t j = parts.states; j < call.outputs; ++j) {
      if (indices[j].empty() || std::ssize(indices[j]) != parts.length) continue;
      if (call.flag("reverse")) std::ranges::reverse(indices[j]);
      known[j] = stack(indices[j]);
    }
    return terms;
  }

  // The number of steps is not known, so each element of the state gets a set that includes its start and whatever a
  // step makes of the state. One pass over the body thus gives the fixed point.
  std::vector<SetTerms> follow_while(const Call& call, const Types& results) {
    const std::size_t states = ScanParts(call).states;
    Vars arguments = call.from(0);
    for (std::size_t j = 0; j < states; ++j) {
      SetTerms own;
      if (is_float(call.dtype(j))) own.push_back(sets_.placeholders(call.shape(j)));
      arguments[j] = flow().unknown(make_abstract(call.dtype(j), call.shape(j)), std::move(own));
    }
    Vars values = follow(Replay(*call.graph("body")), arguments);
    for (std::size_t j = 0; j < states; ++j) {
      if (!flow().depends(arguments[j])) continue;
      const Tensor sources[] = {flow().compact_sets(call[j]), flow().compact_sets(values[j])};
      sets_.define(flow().compact_sets(arguments[j]), sets_.merge(sources));
      values[j] = arguments[j];
    }
    return either_of({values}, results);
  }

  // Forward mode turns a user's rule into ordinary operators on tangents, which here carry the sets.
  void follow_rule(const Call& call, Var* outputs) {
    Vars primals, tangents;
    for (const Var& input : call.inputs) {
      primals.push_back(flow().depends(input) ? flow().unknown(tensor_of(input)) : input);
      tangents.push_back(flow().depends(input) ? input : Var());
    }
    const Pushforward pushforward =
        jvp([&](const Vars& inputs) { return call.with_inputs(inputs); }, primals, tangents);
    for (std::size_t j = 0; j < call.outputs; ++j)
      outputs[j] = flow().unknown(abstract_of(pushforward.values[j]), {flow().compact_sets(pushforward.tangents[j])});
  }

  IndexSets& sets_;
  std::optional<Propagation> flow_;
};

}  // namespace

Csr detect_sparsity(const GraphData& graph, std::span<const Tensor> constants, const Arguments& wrt) {
  const EagerScope eagerly;
  const auto type_of = [&](std::size_t i) { return graph.type(graph.inputs[i]); };
  std::int64_t columns = 0;
  for (const int i : wrt) columns += type_of(i).size();
  IndexSets sets(columns);
  SparsityTracker tracker(sets);
  Vars arguments;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i)
    arguments.push_back(constants[i].defined() ? Var(constants[i]) : tracker.flow().unknown(type_of(i)));
  std::int64_t first = 0;
  for (const int i : wrt) {
    arguments[i] = tracker.flow().unknown(type_of(i), {IndexSets::singletons(first, type_of(i).shape())});
    first += type_of(i).size();
  }
  const Var result = Replay(graph)(arguments)[0];
  if (!is_float(result.dtype()) || !is_known(dims(result))) {
    fail("SparseJacobian: the result is {}, but must be a float of fixed shape",
         describe(result.dtype(), dims(result)));
  }

  Csr pattern{.rows = product(dims(result)), .columns = columns, .row_starts = {0}};
  pattern.row_starts.reserve(pattern.rows + 1);
  for (const SetId set : tracker.flow().sets_of(result).to_vector<SetId>()) {
    sets.append_positions(set, pattern.column_indices);
    pattern.row_starts.push_back(std::ssize(pattern.column_indices));
  }
  return pattern;
}

}  // namespace spool::detail
