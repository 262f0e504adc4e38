#include "bind/routine.hpp"

#include <fmt/format.h>

#include <cstring>
#include <sstream>

#include "bands/fusion.hpp"
#include "bind/device_steps.hpp"
#include "bind/steps.hpp"
#include "device/accelerator.hpp"
#include "loops/simplify.hpp"
#include "passes/channels_last.hpp"
#include "passes/narrow_weights.hpp"
#include "passes/patterns.hpp"
#include "passes/recompute.hpp"
#include "passes/specialize.hpp"
#include "runtime/buffer_pool.hpp"
#include "schedule/memory.hpp"

namespace spool::detail {

thread_local bool poison_dead_memory = false;

Routine::Routine(const GraphData& graph, std::span<const Tensor> inputs, Device device,
                 std::span<const std::size_t> updated)
    : device_(device) {
  const std::optional<GraphData> fused = with_narrow_weights_fused(graph);
  GraphData specialized = specialize(fused ? *fused : graph, inputs);
  for (const Value& value : specialized.values) require_type_on(device, value.type.dtype());
  simplify_loops(specialized);
  match_normalizations(specialized);
  std::list<OpDef> banded_operators;
  if (device.is_cpu()) {
    put_channels_last(specialized);
    transpose_products(specialized);
    scale_before_transposing(specialized);
    banded_operators = fuse_bands(specialized);
    fuse_products(specialized);
    recompute_cheap_values(specialized);
  }
  for (const ValueId output : std::span(specialized.outputs).first(specialized.outputs.size() - updated.size())) {
    outputs_.push_back({specialized.type(output).dtype(), specialized.type(output).shape()});
  }
  for (const Node& node : specialized.nodes) {
    if (origins_.empty() || origins_.back() != node.origin) origins_.push_back(node.origin);
  }
  BoundSchedule bound = bind_steps(std::move(specialized), device);
  const Schedule& schedule = bound.schedule;
  MemoryPlan memory = plan_memory(schedule, bound.steps, updated, device.is_cpu() ? Arenas::shared : Arenas::on_device);
  arena_bytes_ = memory.arena_bytes[0];
  overwritten_inputs_ = std::move(memory.overwritten_inputs);
  may_overwrite_input_ = std::move(memory.may_overwrite_input);
  for (const ValueId constant : schedule.graph.constants)
    memory.locations[constant].index = add_constant(schedule.graph.type(constant));

  const auto address = [&](Place place) {
    const Location& location = memory.locations[place.storage];
    if (location.kind == Location::Kind::arena)
      return Address{0, 0, static_cast<std::int64_t>(location.index) + place.offset};
    return Address{static_cast<std::uint32_t>(location.kind), static_cast<std::uint32_t>(location.index), place.offset};
  };
  for (std::size_t s = 0; s < bound.steps.size(); ++s) {
    Step& step = bound.steps[s];
    std::vector<Address> reads, writes;
    for (const Place& input : step.inputs) reads.push_back(address(input));
    for (const ValueId output : step.outputs) writes.push_back(address({output}));
    add_step({.run = std::move(step.kernel.run), .scratch = memory.scratch[s], .origin = step.origin.get()}, reads,
             writes, std::move(step.label));
    if (step.undo) undoable_.push_back({steps_.size() - 1, std::move(step.undo)});
    listings_.back() = std::move(step.listing);
    launches_ += step.launches;
    if (poison_dead_memory) add_poison(memory.freed[s]);
  }
  for (std::size_t u = 0; u < updated.size(); ++u) {
    const ValueId value = schedule.graph.outputs[outputs_.size() + u];
    if (memory.locations[value].kind != Location::Kind::arena) continue;
    const Tensor& type = schedule.graph.type(value);
    const Address from = address({value}), to = address({schedule.graph.inputs[updated[u]]});
    add_step({.run = bind_plain_copy(device, type).run}, {&from, 1}, {&to, 1}, text("Update {}", type.shape()));
  }
}

std::uint32_t Routine::add_constant(const Tensor& value) {
  constants_.push_back(value.to(device_));
  constant_addresses_.push_back(elements<void>(constants_.back()));
  return static_cast<std::uint32_t>(constants_.size() - 1);
}

void Routine::add_poison(std::span<const ByteRange> dead) {
  if (device_.is_cpu()) {
    const auto poison = [ranges = std::vector(dead.begin(), dead.end())](const Buffers& buffers) {
      for (const ByteRange& range : ranges) std::memset(buffers.scratch + range.offset, 0xff, range.bytes);
      return Fault();
    };
    return add_step({.run = poison}, {}, {}, "poison");
  }
  const Address from{static_cast<std::uint32_t>(Location::Kind::constant), add_constant(scalar<std::int32_t>(-1)), 0};
  for (const ByteRange& range : dead) {
    if (range.bytes == 0) continue;
    const auto words = static_cast<Dim>(align_for_device(range.bytes) / sizeof(std::int32_t));
    const Address to{0, 0, static_cast<std::int64_t>(range.offset)};
    add_step({.run = accelerator(device_).bind_copy(int32, {words}, {0}, {1}).run}, {&from, 1}, {&to, 1}, "poison");
  }
}

void Routine::add_step(BoundStep step, std::span<const Address> inputs, std::span<const Address> outputs,
                       std::string label) {
  step.first = static_cast<std::uint32_t>(addresses_.size());
  step.inputs = static_cast<std::uint32_t>(inputs.size());
  step.outputs = static_cast<std::uint32_t>(outputs.size());
  addresses_.insert(addresses_.end(), inputs.begin(), inputs.end());
  addresses_.insert(addresses_.end(), outputs.begin(), outputs.end());
  table_size_ = std::max(table_size_, inputs.size() + outputs.size());
  if (device_.is_cpu()) table_bytes_ = align_up(table_size_ * sizeof(void*));
  steps_.push_back(std::move(step));
  labels_.push_back(std::move(label));
  listings_.emplace_back();
}

SPOOL_ALWAYS_INLINE inline Fault Routine::run_steps(const Buffers& buffers, void** table, std::size_t first_step,
                                                    std::size_t end_step) const {
  std::byte* arena = buffers.scratch + table_bytes_;
  void* const arena_base = arena;
  void* const* bases[] = {&arena_base, buffers.inputs, buffers.outputs, constant_addresses_.data()};
  for (const BoundStep& step : std::span(steps_).subspan(first_step, end_step - first_step)) {
    for (std::uint32_t i = 0; i < step.inputs + step.outputs; ++i) {
      const Address& address = addresses_[step.first + i];
      table[i] = static_cast<std::byte*>(bases[address.kind][address.index]) + address.offset;
    }
    if (Fault fault = step.run({table, table + step.inputs, arena + step.scratch})) {
      if (!fault.origin) fault.origin = step.origin;
      undo(&step - steps_.data(), bases, arena);
      return fault;
    }
  }
  return {};
}

SPOOL_COLD void Routine::undo(std::size_t failed_step, void* const* const* bases, std::byte* arena) const {
  for (auto done = undoable_.rbegin(); done != undoable_.rend(); ++done) {
    if (done->first >= failed_step) continue;
    const BoundStep& step = steps_[done->first];
    const Address& output = addresses_[step.first + step.inputs];
    done->second(static_cast<std::byte*>(bases[output.kind][output.index]) + output.offset, arena + step.scratch);
  }
}

Fault Routine::run(const Buffers& buffers, std::size_t first_step, std::size_t end_step) const noexcept {
  if (device_.is_cpu()) return run_steps(buffers, buffers.temporary<void*>(), first_step, end_step);
  return with_host_table(table_size_, [&](void** table) { return run_steps(buffers, table, first_step, end_step); });
}

// A routine that is one step on whole inputs needs only to put those in the step's order.
Kernel Routine::as_kernel(const std::shared_ptr<const Routine>& routine) {
  const auto is_whole = [](const Address& address, Location::Kind kind) {
    return static_cast<Location::Kind>(address.kind) == kind && address.offset == 0;
  };
  const std::vector<Address>& addresses = routine->addresses_;
  const bool is_direct = routine->steps_.size() == 1 && routine->steps_[0].outputs == 1 &&
                         routine->outputs_.size() == 1 && is_whole(addresses.back(), Location::Kind::output) &&
                         std::all_of(addresses.begin(), addresses.end() - 1,
                                     [&](const Address& a) { return is_whole(a, Location::Kind::input); });
  if (!is_direct) return {[routine](const Buffers& buffers) { return routine->run(buffers); }, routine->scratch()};
  const auto run = [routine, step = routine->steps_[0], order = addresses.data(),
                    scratch = routine->table_bytes_ + routine->steps_[0].scratch](const Buffers& buffers) {
    void** table = buffers.temporary<void*>();
    for (std::uint32_t i = 0; i < step.inputs; ++i) table[i] = buffers.inputs[order[i].index];
    Fault fault = step.run({table, buffers.outputs, buffers.scratch + scratch});
    if (fault && !fault.origin) fault.origin = step.origin;
    return fault;
  };
  return {run, routine->scratch()};
}

std::string Routine::describe(bool in_full) const {
  std::string lines;
  for (std::size_t s = 0; s < steps_.size(); ++s) {
    std::vector<std::string> targets;
    for (const Address& address :
         std::span(addresses_).subspan(steps_[s].first + steps_[s].inputs, steps_[s].outputs)) {
      const auto kind = static_cast<Location::Kind>(address.kind);
      targets.push_back(kind == Location::Kind::arena    ? text("@{}", address.offset)
                        : kind == Location::Kind::output ? text("output {}", address.index)
                                                         : "its parameter");
    }
    lines += fmt::format("{:>5}  {} -> {}\n", s, labels_[s], join(targets));
    std::istringstream listing(in_full && listings_[s] ? listings_[s]() : "");
    for (std::string line; std::getline(listing, line);) lines += fmt::format("{:9}{}\n", "", line);
  }
  return lines;
}

}  // namespace spool::detail
