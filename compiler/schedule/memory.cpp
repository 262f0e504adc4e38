#include "schedule/memory.hpp"

#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kForever = std::numeric_limits<std::size_t>::max();
// From this size on, a result's memory also holds the values that it would have overwritten in the arena.
constexpr std::size_t kMinSharedResultBytes = std::size_t{1} << 20;

std::vector<Arena> make_arenas(Arenas kind) {
  if (kind == Arenas::by_type) return std::vector(kComputeTypeCount, Arena(1));
  return {Arena(kind == Arenas::on_device ? kDeviceAlignment : kAlignment)};
}

class Planner {
 public:
  Planner(const Schedule& schedule, std::span<const Step> steps, std::span<const std::size_t> updated, Arenas arenas)
      : schedule_(schedule),
        steps_(steps),
        graph_(schedule.graph),
        last_use_(graph_.values.size()),
        arenas_(make_arenas(arenas)) {
    plan_.locations.resize(graph_.values.size());
    for (std::size_t s = 0; s < steps.size(); ++s) {
      const Step& step = steps[s];
      for (const Place& input : step.inputs) last_use_[input.storage] = s;
      for (const ValueId output : step.outputs) last_use_[output] = s;
      if (step.may_fail) first_safe_step_ = s + 1;
    }
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i)
      plan_.locations[graph_.inputs[i]] = {Location::Kind::input, i};
    for (const ValueId constant : graph_.constants) plan_.locations[constant] = {Location::Kind::constant, constant};
    const std::size_t results = graph_.outputs.size() - updated.size();
    plan_.may_overwrite_input.resize(results);
    plan_.overwritten_inputs.resize(results);
    for (std::size_t j = 0; j < graph_.outputs.size(); ++j) {
      last_use_[graph_.outputs[j]] = kForever;
      if (j < results) plan_.locations[graph_.outputs[j]] = {Location::Kind::output, j};
      if (j >= results) updates_[graph_.outputs[j]] = updated[j - results];
    }
    if (arenas == Arenas::shared) start_in_results();
  }

  MemoryPlan run() && {
    for (std::size_t s = 0; s < steps_.size(); ++s) {
      const Step& step = steps_[s];
      for (std::size_t j = 0; j < step.outputs.size(); ++j) place(s, j);
      plan_.scratch.push_back(arenas_[0].claim(step.kernel.scratch));
      plan_.freed.push_back({{plan_.scratch.back(), step.undo ? 0 : step.kernel.scratch}});
      const auto retire = [&](ValueId storage) {
        if (last_use_[storage] != s || plan_.locations[storage].kind != Location::Kind::arena) return;
        last_use_[storage] = kForever;
        plan_.freed.back().push_back({plan_.locations[storage].index, schedule_.bytes(storage), arena_of(storage)});
      };
      for (const Place& input : step.inputs) retire(input.storage);
      std::for_each(step.outputs.begin(), step.outputs.end(), retire);
      for (const ByteRange& range : plan_.freed.back()) arenas_[range.arena].release(range.offset, range.bytes);
    }
    for (const std::size_t j : written_early_) plan_.may_overwrite_input[j] = false;
    for (const Arena& arena : arenas_) plan_.arena_bytes.push_back(arena.size());
    return std::move(plan_);
  }

 private:
  std::size_t arena_of(ValueId storage) const {
    return arenas_.size() == 1 ? 0 : index_of(graph_.type(storage).dtype());
  }

  // Whether output j may overwrite `storage`: the step reads it for the last time, in one way, and soon enough.
  bool may_overwrite(std::size_t s, std::size_t j, ValueId storage) const {
    const Step& step = steps_[s];
    if (last_use_[storage] > s || schedule_.bytes(storage) != schedule_.bytes(step.outputs[j])) return false;
    for (std::size_t i = 0; i < step.inputs.size() && !step.reads_first; ++i) {
      if (step.inputs[i].storage != storage) continue;
      if (std::find(step.in_place.begin(), step.in_place.end(), std::pair(j, i)) == step.in_place.end()) return false;
    }
    return true;
  }

  // A chain of steps in place that ends in a large result works there from its first step on, and needs no copy.
  void start_in_results() {
    for (std::size_t s = steps_.size(); s-- > 0;) {
      const Step& step = steps_[s];
      std::set<std::size_t> served;
      for (const auto& [output, input] : step.in_place) {
        const Location result = plan_.locations[step.outputs[output]];
        const ValueId storage = step.inputs[input].storage;
        if (result.kind != Location::Kind::output || plan_.locations[storage].kind != Location::Kind::arena ||
            schedule_.bytes(storage) < kMinSharedResultBytes || !may_overwrite(s, output, storage) ||
            !served.insert(output).second)
          continue;
        plan_.locations[storage] = result;
        written_early_.push_back(result.index);
      }
    }
  }

  void place(std::size_t s, std::size_t j) {
    const Step& step = steps_[s];
    Location& location = plan_.locations[step.outputs[j]];
    if (location.kind == Location::Kind::output && location.index < graph_.inputs.size())
      plan_.may_overwrite_input[location.index] = may_overwrite(s, j, graph_.inputs[location.index]);
    if (location.kind == Location::Kind::output && step.undo && may_overwrite(s, j, step.inputs[0].storage))
      plan_.overwritten_inputs[location.index] = plan_.locations[step.inputs[0].storage].index;
    if (location.kind != Location::Kind::arena) return;
    if (const auto update = updates_.find(step.outputs[j]); update != updates_.end()) {
      if ((s >= first_safe_step_ || step.undo) && may_overwrite(s, j, graph_.inputs[update->second])) {
        location = {Location::Kind::input, update->second};
        return;
      }
    }
    for (const auto& [output, input] : step.in_place) {
      const ValueId storage = step.inputs[input].storage;
      if (output != j || plan_.locations[storage].kind != Location::Kind::arena || !may_overwrite(s, j, storage))
        continue;
      location = plan_.locations[storage];
      last_use_[storage] = kForever;  // Its memory now belongs to the output.
      return;
    }
    location.index = arenas_[arena_of(step.outputs[j])].claim(schedule_.bytes(step.outputs[j]));
  }

  const Schedule& schedule_;
  std::span<const Step> steps_;
  const GraphData& graph_;
  std::vector<std::size_t> last_use_;
  std::size_t first_safe_step_ = 0;
  std::map<ValueId, std::size_t> updates_;
  /// The results that hold other values first.
  std::vector<std::size_t> written_early_;
  std::vector<Arena> arenas_;
  MemoryPlan plan_;
};

}  // namespace

void Arena::add_gap(std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  gaps_[offset] = bytes;
  by_size_.emplace(bytes, offset);
}

void Arena::remove_gap(std::size_t offset) {
  by_size_.erase({gaps_[offset], offset});
  gaps_.erase(offset);
}

std::size_t Arena::claim(std::size_t bytes) {
  if (bytes == 0) return 0;
  bytes = aligned(bytes);
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [room, offset] = *fit;
    remove_gap(offset);
    add_gap(offset + bytes, room - bytes);
    return offset;
  }
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    size_ = gaps_.rbegin()->first;
    remove_gap(size_);
  }
  return std::exchange(size_, size_ + bytes);
}

void Arena::release(std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  std::size_t end = offset + aligned(bytes);
  if (const auto after = gaps_.find(end); after != gaps_.end()) remove_gap(std::exchange(end, end + after->second));
  if (auto before = gaps_.lower_bound(offset);
      before != gaps_.begin() && (--before, before->first + before->second == offset)) {
    offset = before->first;
    remove_gap(offset);
  }
  add_gap(offset, end - offset);
}

MemoryPlan plan_memory(const Schedule& schedule, std::span<const Step> steps, std::span<const std::size_t> updated,
                       Arenas arenas) {
  return Planner(schedule, steps, updated, arenas).run();
}

}  // namespace spool::detail
