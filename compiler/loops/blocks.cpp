// A body is cut into numbered stages. The even ones run once for the block, under vmap, and the odd ones are scans.
#include "loops/blocks.hpp"

#include <bitset>
#include <spool/control.hpp>
#include <spool/ops.hpp>

#include "batch/vmap.hpp"
#include "core/batching.hpp"
#include "loops/bodies.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kMaxStates = 128;
constexpr Dim kMinBlockLength = 8, kMaxBlockLength = 128;
// For all the values of a block together. Far fewer are alive at once.
constexpr std::size_t kMaxBlockBytes = std::size_t{2} << 20;
// Beyond this many elements, starting an operator costs little beside running it.
constexpr std::int64_t kMaxSmallElements = 256;

using StateSet = std::bitset<kMaxStates>;

bool is_plain_product(const Node& node) { return node.op->structure.kind == Structure::matrix_product; }

bool can_form_blocks(const GraphData& body, const ScanParts& parts) {
  return parts.length >= kMinBlockLength && parts.states <= kMaxStates && !body.has_effects;
}

class Stages {
 public:
  Stages(const GraphData& body, const ScanParts& parts, bool reverse, const Shape& from_zero)
      : body_(body), parts_(parts), reverse_(reverse), values_(body.values.size()) {
    for (ValueId id = 0; id < values_.size(); ++id) values_[id].root = id;
    for (std::size_t i = 0; i < parts.states + parts.sequences; ++i) values_[body.inputs[i]].varies = true;
    for (const ValueId output : body.outputs) ++values_[output].uses;
    for (const Node& node : body.nodes) {
      bool varies = false;
      for (const ValueId input : node.inputs) {
        ++values_[input].uses;
        varies = varies || values_[input].varies;
      }
      for (Facts& output : outputs_of(node)) {
        output.producer = &node;
        output.varies = varies;
        if (node.op->execution.view) output.root = values_[node.inputs[0]].root;
      }
    }
    for (std::size_t i = 0; i < parts.states; ++i) {
      const bool zero = std::count(from_zero.begin(), from_zero.end(), i) > 0;
      if (!zero || !add_total(i)) carried_.push_back(i);
    }
    for (const Node& node : body.nodes) {
      if (values_[node.first_output].varies && !values_[node.first_output].in_total) nodes_.push_back(&node);
    }
    find_cycles();
    number_stages();
    find_exports();
  }

  /// The number of steps in a block, or 0 if blocks would not pay.
  Dim best_length() const {
    bool gains = std::any_of(totals_.begin(), totals_.end(), [](const Total& total) { return total.product; });
    std::size_t bytes = 1;
    for (ValueId id = 0; id < values_.size(); ++id) {
      const Facts& value = values_[id];
      if (!value.varies || value.in_total || value.root != id) continue;
      bytes += byte_size(body_.type(id));
      if (value.producer && value.stage % 2 == 0)
        gains = gains || is_plain_product(*value.producer) || body_.type(id).size() <= kMaxSmallElements;
    }
    // Staying in proportion to the loop's own history keeps the memory that checkpointing saves.
    std::size_t own = 0;
    for (const ValueId input : std::span(body_.inputs).first(parts_.states + parts_.sequences))
      own += byte_size(body_.type(input));
    const std::size_t room = std::min(kMaxBlockBytes, 2 * own * std::min<std::size_t>(parts_.length, kMaxBlockBytes));
    const Dim most = std::min({parts_.length, kMaxBlockLength, static_cast<Dim>(room / bytes)});
    if (!gains || most < kMinBlockLength) return 0;
    // The steps that are left over run one by one.
    Dim best = most;
    for (Dim steps = most; steps > most * 2 / 3; --steps) {
      if (parts_.length % steps < parts_.length % best) best = steps;
    }
    return best;
  }

  /// About how many instructions each step gains in a block. Vector loops make the work outside the cycles nearly free,
  /// above all functions such as sin, but the values that pass between stages must be stored and loaded.
  std::int64_t saving_over_scalar_code(int speed) const {
    constexpr std::int64_t kFunctionSaving = 8, kExportCost = 2;
    std::int64_t saving = 0;
    for (ValueId id = 0; id < values_.size(); ++id) {
      const Facts& value = values_[id];
      if (!value.varies || value.root != id) continue;
      const std::int64_t size = body_.type(id).size();
      if (value.exported && (value.producer || value.serial)) saving -= kExportCost * speed * size;
      if (!value.producer || value.stage % 2 == 1) continue;
      const OpDef& op = *value.producer->op;
      saving += size * (op.pointwise && op.inputs.max == 1 && !op.types.has(int64) ? kFunctionSaving * speed : 1);
    }
    return saving;
  }

  Vars apply(const Vars& arguments, Dim steps) const {
    Known known{steps};
    for (std::size_t i = parts_.states; i < arguments.size(); ++i)
      (i < parts_.states + parts_.sequences ? known.stacked : known.fixed).add({body_.inputs[i]}, {arguments[i]});
    Vars state = sublist(arguments, 0, parts_.states);
    for (int stage = 0; stage <= last_stage_; ++stage) {
      ValueIds exports;
      for (ValueId id = 0; id < values_.size(); ++id) {
        if (values_[id].exported && values_[id].stage == stage && (stage % 2 == 1 || values_[id].producer))
          exports.push_back(id);
      }
      const Vars results = stage % 2 == 0 ? together(known, exports) : in_turn(known, stage, exports, state);
      known.stacked.add(exports, results);
      for (const Total& total : totals_) {
        if (total.stage == stage) state[total.state] += cast(sum_of(total, known), state[total.state].dtype());
      }
    }
    return joined(state, together(known, {body_.outputs.begin() + std::ssize(state), body_.outputs.end()}));
  }

 private:
  struct Facts {
    const Node* producer = nullptr;
    /// What it is a view of, or itself. Each stage makes its own views, and its own values that do not vary.
    ValueId root = 0;
    int uses = 0;
    bool varies = false;
    /// Whether a Total stands in for it.
    bool in_total = false;
    /// The states that it depends on over any number of steps, and those that depend on it within one.
    StateSet sources, sinks;
    bool serial = false;
    int stage = 0;
    /// Whether it is needed, stacked, outside its stage.
    bool exported = false;
  };

  /// A state to which each step adds `term`, and which nothing else reads.
  struct Total {
    std::size_t state;
    ValueId term;
    /// If the term is a view of a product of matrices, which over a block sum to one deeper product.
    const Node* product = nullptr;
    /// What is read of each step.
    ValueIds operands;
    int stage = 0;
  };

  struct Bindings {
    void add(const ValueIds& more, const Vars& values) {
      ids.insert(ids.end(), more.begin(), more.end());
      vars.insert(vars.end(), values.begin(), values.end());
    }
    ValueIds ids;
    Vars vars;
  };

  struct Known {
    Dim steps;
    Bindings stacked, fixed;
  };

  std::span<Facts> outputs_of(const Node& node) { return std::span(values_).subspan(node.first_output, node.outputs); }

  bool add_total(std::size_t state) {
    const ValueId before = body_.inputs[state], after = body_.outputs[state];
    const Node* add = values_[after].producer;
    if (!add || add->op != &builtin<"Add">() || !is_float(body_.type(after).dtype()) || values_[before].uses != 1 ||
        values_[after].uses != 1 || (add->inputs[0] != before && add->inputs[1] != before)) {
      return false;
    }
    ValueId term = add->inputs[add->inputs[0] == before ? 1 : 0];
    if (!values_[term].varies) return false;
    values_[before].in_total = values_[after].in_total = true;
    // Where float32 terms join a float64 total, it is enough to widen the sum of each block.
    const Node* widening = values_[term].producer;
    if (widening && widening->op == &builtin<"Cast">() && values_[term].uses == 1 &&
        body_.type(widening->inputs[0]).dtype() == float32) {
      values_[term].in_total = true;
      term = widening->inputs[0];
    }
    Total total{.state = state, .term = term, .operands = {values_[term].root}};
    ValueId source = term;
    while (values_[source].uses == 1 && values_[source].root != source) source = values_[source].producer->inputs[0];
    const Node* node = values_[source].producer;
    if (values_[source].uses == 1 && node && is_plain_product(*node) && body_.type(source).rank() == 2) {
      total.product = node;
      total.operands = {node->inputs.begin(), node->inputs.end()};
      for (ValueId id = term; id != source; id = values_[id].producer->inputs[0]) values_[id].in_total = true;
      values_[source].in_total = true;
    }
    totals_.push_back(std::move(total));
    return true;
  }

  void find_cycles() {
    for (const std::size_t i : carried_) {
      values_[body_.inputs[i]].sources.set(i);
      values_[body_.outputs[i]].sinks.set(i);
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      for (const Facts& output : outputs_of(**node)) {
        for (const ValueId input : (*node)->inputs) values_[input].sinks |= output.sinks;
      }
    }
    settle([](Facts& to, const Facts& from) {
      const bool grows = (from.sources & ~to.sources).any();
      to.sources |= from.sources;
      return grows;
    });
    for (const std::size_t i : carried_) values_[body_.inputs[i]].serial = true;
    for (const Node* node : nodes_) {
      for (Facts& output : outputs_of(*node)) {
        // One number between two cycles is cheaper as register code than as a reason to split their loop.
        const bool between = output.sources.any() && output.sinks.any() && body_.type(node->first_output).size() == 1;
        output.serial = !node->op->execution.view &&
                        ((output.sources & output.sinks).any() || between || !node->op->structure.batches_well);
      }
    }
  }

  // Each value takes the first stage of its own kind in which its inputs are there.
  void number_stages() {
    for (Facts& value : values_) value.stage = value.serial ? 1 : 0;
    settle([](Facts& to, const Facts& from) {
      const bool is_view = to.producer && to.producer->op->execution.view;
      const int least = from.stage + (is_view || (from.stage % 2 == 1) == to.serial ? 0 : 1);
      return std::exchange(to.stage, std::max(to.stage, least)) < least;
    });
    for (const Facts& value : values_) last_stage_ = std::max(last_stage_, value.stage);
  }

  // Calls `follow` along each dependence, those from one step to the next included, until it changes nothing.
  template <class Follow>
  void settle(const Follow& follow) {
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Node* node : nodes_) {
        for (Facts& output : outputs_of(*node)) {
          for (const ValueId input : node->inputs) changed |= follow(output, values_[input]);
        }
      }
      for (const std::size_t i : carried_) changed |= follow(values_[body_.inputs[i]], values_[body_.outputs[i]]);
    }
  }

  void find_exports() {
    constexpr int kAfterwards = -1;
    const auto read = [&](ValueId id, int stage) {
      Facts& root = values_[values_[id].root];
      root.exported = root.exported || (root.varies && root.stage != stage);
    };
    for (const Node* node : nodes_) {
      for (const ValueId input : node->inputs) read(input, values_[node->first_output].stage);
    }
    for (const std::size_t i : carried_) read(body_.outputs[i], values_[body_.inputs[i]].stage);
    for (const ValueId output : std::span(body_.outputs).subspan(parts_.states)) read(output, kAfterwards);
    for (Total& total : totals_) {
      for (const ValueId operand : total.operands) {
        read(operand, kAfterwards);
        total.stage = std::max(total.stage, values_[operand].stage);
      }
    }
  }

  // The given values of every step, computed at once.
  Vars together(const Known& known, const ValueIds& wanted) const {
    if (wanted.empty()) return {};
    const GraphData part = extract(body_, chained(known.stacked.ids, known.fixed.ids), wanted);
    // The first argument gives the number of steps even where nothing varies.
    const Vars arguments = joined(joined({zeros({known.steps})}, known.stacked.vars), known.fixed.vars);
    SmallVector<bool, 8> mapped(arguments.size());
    std::fill_n(mapped.begin(), 1 + known.stacked.ids.size(), true);
    return map_over([&](const Vars& each) { return Replay(part)(sublist(each, 1)); }, arguments, mapped);
  }

  // The same from a scan, which also advances the stage's own part of `state`.
  Vars in_turn(const Known& known, int stage, const ValueIds& wanted, Vars& state) const {
    std::vector<std::size_t> own;
    Bindings before;
    ValueIds after;
    for (const std::size_t i : carried_) {
      if (values_[body_.inputs[i]].stage != stage) continue;
      own.push_back(i);
      before.add({body_.inputs[i]}, {state[i]});
      after.push_back(body_.outputs[i]);
    }
    if (own.empty() && wanted.empty()) return {};
    const GraphData part =
        extract(body_, chained(chained(before.ids, known.stacked.ids), known.fixed.ids), chained(after, wanted));
    const auto step = [&](const Vars& arguments) { return Replay(part)(joined(arguments, known.fixed.vars)); };
    const Scanned scanned = scan(step, before.vars, known.stacked.vars, {.length = known.steps, .reverse = reverse_});
    for (std::size_t k = 0; k < own.size(); ++k) state[own[k]] = scanned.state[k];
    return scanned.stacked;
  }

  Var sum_of(const Total& total, const Known& known) const {
    const Vars stacked = together(known, total.operands);
    Var sum_of_roots;
    if (total.product) {
      const Shape a = dims(stacked[0]);
      sum_of_roots = matmul(reshape(move_axis(stacked[0], 0, 1), {a[1], a[0] * a[2]}), merge_front(stacked[1]));
    } else {
      sum_of_roots = sum(stacked[0], {0});
    }
    // Views are linear, so they can come after the sum.
    return Replay(extract(body_, {values_[total.term].root}, {total.term}))(Vars{sum_of_roots})[0];
  }

  const GraphData& body_;
  ScanParts parts_;
  bool reverse_;
  std::vector<Facts> values_;
  std::vector<Total> totals_;
  /// The states that are not totals.
  std::vector<std::size_t> carried_;
  /// The nodes that vary, apart from those of totals.
  std::vector<const Node*> nodes_;
  int last_stage_ = 0;
};

}  // namespace

bool blocks_beat_scalar_code(const GraphData& body, const ScanParts& parts, int speed) {
  if (!can_form_blocks(body, parts)) return false;
  const Stages stages(body, parts, false, {});
  return stages.best_length() > 0 && stages.saving_over_scalar_code(speed) > 0;
}

std::optional<Block> make_block(const GraphData& body, const ScanParts& parts, bool reverse, const Shape& from_zero) {
  if (!can_form_blocks(body, parts)) return std::nullopt;
  const Stages stages(body, parts, reverse, from_zero);
  const Dim steps = stages.best_length();
  if (steps == 0) return std::nullopt;
  std::vector<Tensor> types = input_types(body);
  for (Tensor& type : std::span(types).subspan(parts.states, parts.sequences))
    type = make_abstract(type.dtype(), concatenated({steps}, type.shape()));
  return Block{trace_apart([&](const Vars& arguments) { return stages.apply(arguments, steps); }, types), steps};
}

}  // namespace spool::detail
