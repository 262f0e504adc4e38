// The reverse walk. A cotangent is always on the device of its value.
#include <numeric>
#include <spool/control.hpp>

#include "core/shapes.hpp"
#include "dispatch/finite.hpp"
#include "dispatch/parameters.hpp"
#include "dispatch/placement.hpp"
#include "pointwise/family.hpp"
#include "reverse/indexed_cotangent.hpp"
#include "reverse/missing_rules.hpp"
#include "reverse/recorder.hpp"

namespace spool::detail {

class Recorder::Walk {
 public:
  Walk(Recorder& recorder, std::span<const Slot> targets, Targets kind)
      : recorder_(recorder), tape_(recorder.tape_), states_(recorder.slots_) {
    for (const Slot slot : targets) states_[slot].needed = states_[slot].target = true;
    for (const MissingHistory& missing : recorder.missing_histories_) {
      if (!recorder.may_lead_to(missing, targets, kind)) continue;
      states_[missing.slot].needed = true;
      missing_histories_.push_back(&missing);
    }
    for (const Crossing& crossing : tape_.crossings) states_[crossing.slot].needed |= crossing.packs;
    int small_reads = 0;
    for (const Entry& entry : tape_.entries) {
      for (std::uint32_t i = 0; i < entry.inputs; ++i) {
        if (!is_needed(input_slot(entry, i))) continue;
        for (State& output : outputs_of(entry)) output.needed = true;
        small_reads += is_small_read(entry) ? 1 : 0;
        break;
      }
    }
    if (small_reads >= kManyReads) count_small_reads();
    if (recorder.has_vetting_) find_vetted_values();
  }

  /// `read` is as in Derivative::vet. By default the whole value was read.
  void add(Slot slot, Var cotangent, const Var& read = {}) {
    slot = canonical_slot(slot);
    State& state = states_[slot];
    if (state.vetted) [[unlikely]] {
      Var& total = reads_[slot];
      total = !read.defined() ? ones_like(cotangent) : total.defined() ? total + read : read;
    }
    state.cotangent = state.cotangent.defined() ? state.cotangent + cotangent : std::move(cotangent);
    if (++state.terms < kMaxNarrowTerms || state.cotangent.dtype() != float32) return;
    Var& wide = overflow_of(slot).wide;
    const Var widened = cast(std::exchange(state.cotangent, {}), float64);
    wide = wide.defined() ? wide + widened : widened;
    state.terms = 0;
  }

  /// The slot's cotangent, which is not defined() if it is zero.
  Var take(Slot slot, DType dtype) {
    State& state = states_[slot];
    if (std::exchange(state.has_number, false)) add(slot, full({}, state.number, dtype));
    if (std::exchange(state.has_overflow, false)) {
      Overflow rest = std::move(overflows_.extract(slot).mapped());
      for (const Var& term : {rest.parts.take(), rest.wide.defined() ? cast(rest.wide, dtype) : Var()}) {
        if (term.defined()) state.cotangent = state.cotangent.defined() ? state.cotangent + term : term;
      }
    }
    return state.target ? state.cotangent : std::exchange(state.cotangent, {});
  }

  /// Throws if `names` or the way back from `sources` has an operator with no rule.
  void refuse_missing_rules(std::span<const Slot> sources, OperatorNames names = {}) const {
    OperatorNames nested;
    std::vector<bool> reached(states_.size());
    for (const Slot slot : sources) reached[slot] = true;
    for (auto entry = tape_.entries.rbegin(); entry != tape_.entries.rend(); ++entry) {
      const auto outputs = reached.begin() + entry->first_slot;
      if (std::count(outputs, outputs + entry->outputs, true) == 0) continue;
      bool flows = false;
      for (std::uint32_t i = 0; i < entry->inputs; ++i) {
        if (is_needed(input_slot(*entry, i))) reached[input_slot(*entry, i)] = flows = true;
      }
      if (flows && !entry->op->derivative.vjp && !entry->vets) names.insert(entry->op->name);
      if (flows) add_missing_rules_in_subgraphs(*entry->op, entry->attrs, nested);
    }
    // Operators inside subgraphs may act only on constants. So they are reported here only along with others, and are
    // otherwise left to the subgraphs' own reverse passes.
    if (names.empty()) return;
    names.merge(nested);
    throw MissingRules(names);
  }

  /// `scalars` may be null if there are no crossings.
  void run(Sweep* scalars) {
    std::size_t end = tape_.entries.size();
    if (scalars) {
      Position swept = tape_.crossings.empty() ? recorder_.first_statement() : tape_.crossings.back().before;
      scalars->grow(std::max(swept.slots, recorder_.scalars_end().slots));
      for (std::size_t c = tape_.crossings.size(); c-- > 0;) {
        const Crossing& crossing = tape_.crossings[c];
        step_through(crossing.entries, std::exchange(end, crossing.entries));
        cross(crossing, *scalars, std::exchange(swept, crossing.before));
      }
      scalars->pull_back(recorder_.first_statement(), swept);
    }
    step_through(0, end);
    for (const MissingHistory* missing : missing_histories_) {
      if (states_[missing->slot].has_cotangent()) missing->refuse();
    }
  }

 private:
  // From this many small reads of one value on, their cotangents are scattered together.
  static constexpr std::uint8_t kManyReads = 8;
  // A float32 total moves into a float64 one after this many terms, so that its error does not grow with their number.
  static constexpr std::uint8_t kMaxNarrowTerms = 255;

  // A cotangent is the sum of `cotangent`, `number` and the slot's Overflow, where each is present.
  struct State {
    Var cotangent;
    double number = 0;
    bool has_number = false;
    bool has_overflow = false;
    bool needed = false;
    bool target = false;
    /// Whether this is an output that Derivative::vet sees, or holds elements that were moved from one.
    bool vetted = false;
    std::uint8_t terms = 0;
    std::uint8_t small_reads = 0;

    bool has_cotangent() const { return has_number || has_overflow || cotangent.defined(); }
  };

  struct Overflow {
    IndexedCotangent parts;
    Var wide;
  };

  Overflow& overflow_of(Slot slot) {
    states_[slot].has_overflow = true;
    return overflows_[slot];
  }

  const Shape& shape_of_operand(const Entry& entry, std::uint32_t i) const {
    return dims(tape_.operands[entry.first + i].value);
  }

  bool is_small_read(const Entry& entry) const {
    if (entry.scalar || entry.inputs != (entry.op->execution.view ? 1 : 2)) return false;
    return IndexedCotangent::takes(*entry.op, entry.attrs, shape_of_operand(entry, 0),
                                   shape_of_operand(entry, entry.inputs));
  }

  Slot canonical_slot(Slot slot) const { return first_views_.empty() ? slot : first_views_[slot]; }

  // A loop may make the same view in every step, as x[0][i] does. The first such view then collects the cotangents of
  // them all.
  void count_small_reads() {
    first_views_.resize(states_.size());
    std::iota(first_views_.begin(), first_views_.end(), 0);
    std::unordered_multimap<std::size_t, const Entry*> views;
    for (const Entry& entry : tape_.entries) {
      if (entry.scalar || !is_needed(input_slot(entry, 0))) continue;
      const Slot source = first_views_[input_slot(entry, 0)];
      if (is_small_read(entry) && states_[source].small_reads < kManyReads) ++states_[source].small_reads;

      // A reshape or a broadcast is determined by its result's shape, whatever its second input holds.
      const Structure::Kind kind = entry.op->structure.kind;
      const bool is_determined = entry.inputs == 1 || kind == Structure::reshape || kind == Structure::broadcast;
      const Shape& shape = shape_of_operand(entry, entry.inputs);
      if (!entry.op->execution.view || !is_determined || !is_large(shape) || states_[entry.first_slot].target) continue;
      const std::size_t hash = mix_hash(hash_of(entry.attrs), source);
      const auto [first, last] = views.equal_range(hash);
      const auto same = std::find_if(first, last, [&](const auto& item) {
        const Entry& other = *item.second;
        return other.op == entry.op && first_views_[input_slot(other, 0)] == source && other.attrs == entry.attrs &&
               shape_of_operand(other, other.inputs) == shape;
      });
      if (same == last) {
        views.emplace(hash, &entry);
      } else {
        first_views_[entry.first_slot] = same->second->first_slot;
      }
    }
  }

  void find_vetted_values() {
    for (const Entry& entry : tape_.entries) {
      const bool moves = !entry.scalar && entry.outputs == 1 && entry.op->structure.moved.has(0);
      if (!entry.vets && !(moves && is_needed(input_slot(entry, 0)) && states_[input_slot(entry, 0)].vetted)) continue;
      for (State& output : outputs_of(entry)) output.vetted = true;
    }
  }

  // Which elements of its first input were read through a call that only moves them.
  Var read_through(const Entry& entry, const Backward& call) {
    SmallVector<Var, 3> reads(entry.inputs);
    entry.op->derivative.vjp({call, call.results, {&reads_[entry.first_slot], 1}, call.wanted}, reads);
    return sum_like(reads[0], call[0]);
  }

  void vet(const Entry& entry, const Backward& call) {
    Vars reads, cotangents(call.cotangents.begin(), call.cotangents.end());
    for (std::uint32_t j = 0; j < entry.outputs; ++j) reads.push_back(reads_[entry.first_slot + static_cast<Slot>(j)]);
    const Verdict verdict = entry.op->derivative.vet(call, reads);
    if (verdict.mark.defined() && call.wanted[0]) add(input_slot(entry, 0), verdict.mark);
    for (std::uint32_t j = 0; j < entry.outputs; ++j) {
      if (!cotangents[j].defined()) continue;
      if (verdict.misleads.defined()) cotangents[j] = checked(cotangents[j], !verdict.misleads, verdict.reason);
      add(input_slot(entry, 1 + j), std::move(cotangents[j]));
    }
  }

  bool is_needed(Slot slot) const { return slot != kUntracked && states_[slot].needed; }
  std::span<State> outputs_of(const Entry& entry) {
    return std::span(states_).subspan(entry.first_slot, entry.outputs);
  }
  Slot input_slot(const Entry& entry, std::uint32_t i) const {
    return entry.scalar ? entry.scalar_slots[i] : tape_.operands[entry.first + i].slot;
  }

  void step_through(std::size_t begin, std::size_t end) {
    // If no interpreter or check needs to see the rules run, scalar entries are differentiated on plain numbers.
    const bool on_numbers = !context.top && context.checking == Checking::off;
    while (end > begin) {
      const Entry& entry = tape_.entries[--end];
      if (entry.scalar && on_numbers) {
        step_on_numbers(entry);
      } else {
        step(entry);
      }
    }
  }

  // Sweeps back from `swept` to a crossing, and carries the cotangents over it.
  void cross(const Crossing& crossing, Sweep& scalars, const Position& swept) {
    const auto count = static_cast<std::size_t>(product(crossing.shape));
    Position after = crossing.before;
    after.slots += crossing.packs ? 0 : count;
    if (after.slots < swept.slots) scalars.pull_back(after, swept);
    if (crossing.packs) {
      const Var g = take(crossing.slot, crossing.dtype);
      if (g.defined()) scalars.add({count, tape_.packed.data() + crossing.first}, g);
    } else if (is_needed(crossing.slot)) {
      Var g = scalars.get({count, nullptr, crossing.before.slots}, crossing.shape, crossing.dtype);
      if (g.defined()) add(crossing.slot, std::move(g));
    }
  }

  SPOOL_ALWAYS_INLINE void step_on_numbers(const Entry& entry) {
    State& output = states_[entry.first_slot];
    if (!output.has_cotangent()) return;
    if (output.has_overflow) [[unlikely]] {
      output.cotangent = take(entry.first_slot, entry.dtype);
      output.number = 0;
    }
    const double g = output.cotangent.defined() ? output.number + output.cotangent.item() : output.number;
    for (std::uint32_t i = 0; i < entry.inputs; ++i) {
      const Pointwise::ScalarVjp vjp = entry.op->pointwise->scalar_vjps[index_of(entry.dtype)][i];
      if (!vjp || !is_needed(entry.scalar_slots[i])) continue;
      const double share = vjp(g, &tape_.numbers[entry.first]);
      State& input = states_[entry.scalar_slots[i]];
      input.number = std::exchange(input.has_number, true) ? input.number + share : share;
    }
  }

  void step(const Entry& entry) {
    const std::span<State> outputs = outputs_of(entry);
    if (std::none_of(outputs.begin(), outputs.end(), std::mem_fn(&State::has_cotangent))) return;
    SmallVector<bool, 8> wanted;
    for (std::uint32_t i = 0; i < entry.inputs; ++i) wanted.push_back(is_needed(input_slot(entry, i)));
    if (std::find(wanted.begin(), wanted.end(), true) == wanted.end()) return;
    // This is checked again here, because the check before the reverse pass does not follow gradients through scalars.
    if (!entry.op->derivative.vjp && !entry.vets) throw MissingRules({entry.op->name});

    const Scoped origin(context.origin, &entry.origin);
    context.in_expression = false;
    SmallVector<Var, 4> values;
    for (std::uint32_t i = 0; i < entry.inputs + entry.outputs; ++i) values.push_back(saved_value(entry, i));
    const std::span<const Var> results = std::span(values).subspan(entry.inputs);
    SmallVector<Var, 2> cotangents;
    for (const Var& result : results)
      cotangents.push_back(take(entry.first_slot + static_cast<Slot>(cotangents.size()), result.dtype()));
    const Backward call{
        {*entry.op, std::span(values).first(entry.inputs), entry.attrs, entry.outputs}, results, cotangents, wanted};

    const bool checks = context.checking == Checking::on;
    const Scoped muted(context.checking, checks ? Checking::muted : context.checking);
    const DeviceScope ambient(first_device(values));
    if (entry.vets) return vet(entry, call);
    const Var read = outputs[0].vetted ? read_through(entry, call) : Var();
    if (!first_views_.empty() && !read.defined() && is_small_read(entry) && keep_as_part(call, input_slot(entry, 0)))
      return;
    if (!checks && !read.defined() && add_to_table(call, input_slot(entry, 0))) return;
    SmallVector<Var, 3> gradients(entry.inputs);
    entry.op->derivative.vjp(call, gradients);
    for (std::uint32_t i = 0; i < entry.inputs; ++i) {
      Var& gradient = gradients[i];
      gradient = wanted[i] && gradient.defined() ? sum_like(gradient, call[i]) : Var();
      if (gradient.defined() && device_of(gradient) != device_of(call[i])) gradient = gradient.to(device_of(call[i]));
    }
    if (checks) require_finite(call, gradients, Pass::backward);
    for (std::uint32_t i = 0; i < entry.inputs; ++i) {
      if (gradients[i].defined()) add(input_slot(entry, i), std::move(gradients[i]), i == 0 ? read : Var());
    }
  }

  bool keep_as_part(const Backward& call, Slot whole) {
    whole = canonical_slot(whole);
    if (states_[whole].small_reads < kManyReads) return false;
    IndexedCotangent& parts = overflow_of(whole).parts;
    parts.add(call);
    if (parts.is_full()) add(whole, parts.take());
    return true;
  }

  // A lookup in a large table adds its rows to the cotangent that the table has so far, as a tied embedding's does. Its
  // rule would make a second table of zeros for them.
  bool add_to_table(const Backward& call, Slot table) {
    constexpr std::int64_t kMinElements = 1 << 16;
    if (!is_builtin<"GatherElements">(call.op) || !is_known(call.shape()) || product(call.shape()) < kMinElements)
      return false;
    Var& total = states_[canonical_slot(table)].cotangent;
    if (!total.defined() || device_of(total) != device_of(call.cotangent())) return false;
    add(table, scatter_add(std::exchange(total, {}), call[1], call.cotangent(), static_cast<int>(call.axis())));
    return true;
  }

  Var saved_value(const Entry& entry, std::uint32_t i) const {
    if (entry.scalar) return full({}, tape_.numbers[entry.first + i], entry.dtype);
    const Operand& operand = tape_.operands[entry.first + i];
    if (operand.read && checked_version(tensor_of(operand.value)) != operand.version) {
      fail(
          "{}: its gradient needs {} {}, which was written to after it was recorded. Take the gradient first, or write "
          "to a clone()",
          describe_place(*entry.op), i < entry.inputs ? "input" : "output", i < entry.inputs ? i : i - entry.inputs);
    }
    return operand.value;
  }

  const Recorder& recorder_;
  const Storage& tape_;
  std::vector<State> states_;
  std::unordered_map<Slot, Overflow> overflows_;
  std::unordered_map<Slot, Var> reads_;
  /// By slot: the first view that is the same as this one, or else the slot itself. Empty if that is so of all.
  std::vector<Slot> first_views_;
  std::vector<const MissingHistory*> missing_histories_;
};

Vars Recorder::backward(std::span<const Var> ys, std::span<const Var> cotangents, std::span<const Var> xs, Targets kind,
                        Sweep* scalars) {
  const auto slots_of = [&](std::span<const Var> vars) {
    SmallVector<Slot, 8> slots;
    for (const Var& var : vars) slots.push_back(slot_for(seen_by(id(), var)));
    return slots;
  };
  const auto sources = slots_of(ys);
  const auto targets = slots_of(xs);
  Walk walk(*this, targets, kind);
  SmallVector<Slot, 8> seeded;
  for (std::size_t j = 0; j < ys.size(); ++j) {
    if (sources[j] == kUntracked || !cotangents[j].defined()) continue;
    walk.add(sources[j], placed(cotangents[j], device_of(ys[j])));
    seeded.push_back(sources[j]);
  }
  if (has_missing_rules_) walk.refuse_missing_rules(seeded);
  const std::unique_ptr<Sweep> own = !scalars && has_crossings() ? make_sweep(*this, cotangents) : nullptr;
  try {
    walk.run(scalars ? scalars : own.get());
  } catch (const MissingRules& inner) {
    walk.refuse_missing_rules(seeded, *inner.names);
  }
  Vars gradients;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    Var gradient = walk.take(targets[i], xs[i].dtype());
    gradients.push_back(gradient.defined() ? current_value(std::move(gradient)) : zeros_like(xs[i]));
  }
  if (others_are_recording()) mark_gradients(cotangents, gradients);
  return gradients;
}

}  // namespace spool::detail
