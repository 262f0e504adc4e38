// Each class of repeats.hpp becomes one batch. Every value of the old graph then lies somewhere in a value of the new
// one, its holder, and is sliced or gathered from there where a whole holder will not do.
#include "jacobian/reroll.hpp"

#include "batch/vmap.hpp"
#include "core/shapes.hpp"
#include "graph/tracer.hpp"
#include "jacobian/index_sets.hpp"
#include "jacobian/repeats.hpp"
#include "jacobian/traces.hpp"

namespace spool::detail {
namespace {

// A plan computes a smaller graph element by element, which drops the products with zeros in its seeds.
constexpr std::int64_t kMinRerolledNodes = 1000;
constexpr std::int64_t kMinShrinkage = 4;
// A node in a loop's body runs several times, and so counts as this many.
constexpr std::int64_t kSubgraphWeight = 4;
// From this many terms on, a chain of additions becomes one sum.
constexpr std::uint32_t kMinSumTerms = 16;

std::int64_t nodes_within(const GraphData& graph) {
  std::int64_t count = std::ssize(graph.nodes);
  for (const Node& node : graph.nodes) {
    for (const Attr& attr : node.attrs.items()) {
      if (const auto* subgraph = std::get_if<Subgraph>(&attr.value))
        count += kSubgraphWeight * nodes_within(**subgraph);
    }
  }
  return count;
}

// A slice if the positions allow it, since that is a view.
Var elements_at(const Var& flat, const Indices& positions) {
  const std::int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  const auto is_irregular = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (positions.empty() || step < 1 || std::ranges::adjacent_find(positions, is_irregular) != positions.end())
    return gather(flat, tensor(positions));
  return std::ssize(positions) == dims(flat)[0] ? flat : slice(flat, 0, positions[0], positions.back() + 1, step);
}

class Reroller {
 public:
  Reroller(const GraphData& graph, const Repeats& repeats)
      : graph_(graph), repeats_(repeats), homes_(graph.values.size()), sums_(graph.values.size()) {
    find_sums();
  }

  Vars run(const Vars& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) hold(graph_.inputs[i], inputs[i]);
    for (const auto& members : repeats_.classes) {
      const Scoped origin(context.origin, &graph_.nodes[members[0]].origin);
      if (members.size() >= kMinRepeats) {
        apply_as_batch(members);
      } else {
        for (const std::uint32_t n : members) apply_alone(graph_.nodes[n]);
      }
    }
    Vars outputs;
    for (const ValueId output : graph_.outputs) outputs.push_back(value_of(output));
    return outputs;
  }

 private:
  using ValueIds = std::vector<ValueId>;

  struct Holder {
    Var value;
    /// The old values along its first axis, or 0 if it is one itself.
    std::size_t count = 0;
    Var flat = {};
  };

  struct Home {
    std::int32_t holder = -1;
    std::uint32_t position = 0;
  };

  struct Sum {
    /// The Add or Sub, if the value comes from one that is in no batch and does not broadcast.
    const Node* node = nullptr;
    std::uint32_t readers = 0;
    std::uint32_t terms = 1;
    /// Whether it is only a step towards a longer sum, and so is never computed.
    bool is_partial = false;
  };

  const Shape& shape_at(ValueId id) const { return graph_.type(id).shape(); }
  bool is_constant(ValueId id) const { return repeats_.constants[id].defined(); }
  bool is_piece(ValueId id) const { return repeats_.pieces[id].positions.defined(); }

  void find_sums() {
    for (const Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs) ++sums_[input].readers;
    }
    for (const ValueId output : graph_.outputs) ++sums_[output].readers;
    ValueIds order;
    for (const auto& members : repeats_.classes) {
      for (std::size_t k = 0; k < members.size() && members.size() < kMinRepeats; ++k) {
        const Node& node = graph_.nodes[members[k]];
        const Shape& shape = shape_at(node.first_output);
        if (!is_builtin<"Add", "Sub">(*node.op) || !is_known(shape) || shape_at(node.inputs[0]) != shape ||
            shape_at(node.inputs[1]) != shape)
          continue;
        Sum& own = sums_[node.first_output];
        own.node = &node;
        own.terms = 0;
        for (const ValueId input : node.inputs) own.terms += sums_[input].readers == 1 ? sums_[input].terms : 1;
        order.push_back(node.first_output);
      }
    }
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
      if (!sums_[*id].is_partial && sums_[*id].terms < kMinSumTerms) continue;
      for (const ValueId input : sums_[*id].node->inputs)
        sums_[input].is_partial = sums_[input].node && sums_[input].readers == 1;
    }
  }

  void hold(ValueId id, Var value) {
    homes_[id] = {static_cast<std::int32_t>(holders_.size())};
    holders_.push_back({std::move(value)});
  }

  Home home_of(ValueId id) {
    if (homes_[id].holder < 0 && is_constant(id)) hold(id, repeats_.constants[id]);
    if (homes_[id].holder < 0) fail("a value is needed before its class has run");
    return homes_[id];
  }

  const Var& flat_holder(std::int32_t index) {
    Holder& holder = holders_[index];
    if (!holder.flat.defined())
      holder.flat = holder.value.rank() == 1 ? holder.value : reshape(holder.value, {product(dims(holder.value))});
    return holder.flat;
  }

  // Where the elements of the values lie, one value after another, in a vector that joins their holders.
  std::pair<Var, Indices> locate(std::span<const ValueId> ids) {
    Vars parts;
    std::unordered_map<std::int32_t, std::int64_t> starts;
    std::int64_t total = 0;
    Indices positions;
    for (const ValueId id : ids) {
      const ValueId whole = is_piece(id) ? repeats_.pieces[id].source : id;
      const Home home = home_of(whole);
      const auto [start, added] = starts.try_emplace(home.holder, total);
      if (added) total += dims(parts.emplace_back(flat_holder(home.holder)))[0];
      const std::int64_t size = graph_.type(whole).size(), first = start->second + home.position * size;
      if (is_piece(id)) {
        const Tensor own = repeats_.pieces[id].positions.contiguous();
        for (const std::int64_t position : own.data<std::int64_t>()) positions.push_back(first + position);
      } else {
        for (std::int64_t i = 0; i < size; ++i) positions.push_back(first + i);
      }
    }
    return {parts.size() == 1 ? parts[0] : concat(parts), std::move(positions)};
  }

  Var collected(std::span<const ValueId> ids, const Shape& shape) {
    const auto [flat, positions] = locate(ids);
    const Var picked = elements_at(flat, positions);
    return shape.size() == 1 ? picked : reshape(picked, shape);
  }

  Var value_of(ValueId id) {
    if (is_constant(id)) return repeats_.constants[id];
    if (!is_piece(id) && holders_[home_of(id).holder].count == 0) return holders_[home_of(id).holder].value;
    Var& known = extracted_[id];
    if (!known.defined()) known = collected({&id, 1}, shape_at(id));
    return known;
  }

  // Values of one type and shape, along a new first axis.
  Var stacked(const ValueIds& ids) {
    const Shape shape = concatenated({std::ssize(ids)}, shape_at(ids[0]));
    if (std::ranges::all_of(ids, [&](ValueId id) { return is_constant(id); })) {
      const EagerScope eagerly;
      Vars parts;
      for (const ValueId id : ids) parts.emplace_back(repeats_.constants[id]);
      return stack(parts);
    }
    const std::int32_t holder = homes_[ids[0]].holder;
    bool is_whole = holder >= 0 && holders_[holder].count == ids.size();
    for (std::size_t k = 0; k < ids.size() && is_whole; ++k)
      is_whole = homes_[ids[k]].holder == holder && homes_[ids[k]].position == k;
    if (is_whole) return holders_[holder].value;
    Var& known = stacks_[ids];
    if (!known.defined()) known = collected(ids, shape);
    return known;
  }

  bool is_same_value(ValueId a, ValueId b) const {
    return a == b || (is_constant(a) && is_constant(b) && same_elements(repeats_.constants[a], repeats_.constants[b]));
  }

  void apply_as_batch(const std::vector<std::uint32_t>& members) {
    const Node& first = graph_.nodes[members[0]];
    const auto same_type = [&](ValueId a, ValueId b) {
      return graph_.type(a).dtype() == graph_.type(b).dtype() && shape_at(a) == shape_at(b);
    };
    for (const std::uint32_t n : members) {
      const Node& node = graph_.nodes[n];
      if (node.op != first.op || node.outputs != first.outputs || !same_attrs(node.attrs, first.attrs) ||
          !std::ranges::equal(node.inputs, first.inputs, same_type))
        fail("unlike nodes have one hash");
    }

    Vars inputs;
    SmallVector<bool, 8> differs;
    for (std::size_t i = 0; i < first.inputs.size(); ++i) {
      ValueIds ids;
      for (const std::uint32_t n : members) ids.push_back(graph_.nodes[n].inputs[i]);
      differs.push_back(!std::ranges::all_of(ids, [&](ValueId id) { return is_same_value(id, ids[0]); }));
      inputs.push_back(differs.back() ? stacked(ids) : value_of(ids[0]));
    }
    const auto one = [&](const Vars& own) { return first.op->apply_all(own, first.attrs, first.outputs); };
    const bool any_differs = std::ranges::any_of(differs, std::identity());
    const Vars results = any_differs ? map_over(one, inputs, differs) : one(inputs);
    for (std::uint32_t j = 0; j < first.outputs; ++j) {
      for (std::uint32_t k = 0; k < members.size(); ++k) {
        homes_[graph_.nodes[members[k]].first_output + j] = {static_cast<std::int32_t>(holders_.size()),
                                                             any_differs ? k : 0};
      }
      holders_.push_back({results[j], any_differs ? members.size() : 0});
    }
  }

  void apply_alone(const Node& node) {
    const ValueId output = node.first_output;
    if (sums_[output].is_partial) return;
    if (sums_[output].terms >= kMinSumTerms) return hold(output, long_sum(node));
    if (is_builtin<"Concat">(*node.op) && node.inputs.size() >= kMinRepeats && graph_.type(output).size() > 0 &&
        std::ranges::all_of(node.inputs, [&](ValueId id) { return is_known(shape_at(id)); }))
      return hold(output, long_concat(node));
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.push_back(value_of(input));
    const Vars results = node.op->apply_all(inputs, node.attrs, node.outputs);
    for (std::uint32_t j = 0; j < node.outputs; ++j) hold(output + j, results[j]);
  }

  Var long_sum(const Node& last) {
    ValueIds added, subtracted;
    std::vector<std::pair<ValueId, bool>> pending = {{last.first_output, true}};
    while (!pending.empty()) {
      const auto [id, adds] = pending.back();
      pending.pop_back();
      if (id != last.first_output && !sums_[id].is_partial) {
        (adds ? added : subtracted).push_back(id);
        continue;
      }
      const Node& node = *sums_[id].node;
      pending.emplace_back(node.inputs[1], adds == is_builtin<"Add">(*node.op));
      pending.emplace_back(node.inputs[0], adds);
    }
    const Var total = sum(stacked(added), 0);
    return subtracted.empty() ? total : total - sum(stacked(subtracted), 0);
  }

  Var long_concat(const Node& node) {
    const Shape& shape = shape_at(node.first_output);
    const std::int64_t axis = std::get<std::int64_t>(*node.attrs.find("axis"));
    const std::int64_t rows = product(shape, 0, axis < 0 ? axis + std::ssize(shape) : axis);
    const auto [flat, by_input] = locate(node.inputs);
    Indices positions;
    for (std::int64_t row = 0; row < rows; ++row) {
      auto start = by_input.begin();
      for (const ValueId input : node.inputs) {
        const std::int64_t width = graph_.type(input).size() / rows;
        positions.insert(positions.end(), start + row * width, start + (row + 1) * width);
        start += rows * width;
      }
    }
    return reshape(elements_at(flat, positions), shape);
  }

  const GraphData& graph_;
  const Repeats& repeats_;
  std::vector<Holder> holders_;
  /// These two are by value.
  std::vector<Home> homes_;
  std::vector<Sum> sums_;
  std::unordered_map<ValueId, Var> extracted_;
  std::map<ValueIds, Var> stacks_;
};

}  // namespace

Subgraph reroll(const Subgraph& graph) {
  const std::int64_t before = nodes_within(*graph);
  if (graph->has_effects || before < kMinRerolledNodes) return graph;
  const EagerScope eagerly;
  try {
    const Repeats repeats = find_repeats(*graph);
    const Subgraph rolled =
        trace_on_inputs_of(*graph, [&](const Vars& inputs) { return Reroller(*graph, repeats).run(inputs); });
    return nodes_within(*rolled) * kMinShrinkage <= before ? rolled : graph;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return graph;  // Not every operator can run under vmap. Any other error comes again when the graph runs.
  }
}

}  // namespace spool::detail
