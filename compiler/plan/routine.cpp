#include "plan/routine.hpp"

#include <fmt/format.h>

#include <cstring>

#include "loops/simplify.hpp"
#include "passes/patterns.hpp"
#include "passes/specialize.hpp"
#include "plan/memory.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {

thread_local bool poison_dead_memory = false;

Routine::Routine(const GraphData& graph, std::span<const Tensor> inputs, std::span<const std::size_t> updated) {
  GraphData specialized = specialize(graph, inputs);
  simplify_loops(specialized);
  match_patterns(specialized);
  for (const ValueId output : std::span(specialized.outputs).first(specialized.outputs.size() - updated.size())) {
    outputs_.push_back({specialized.type(output).dtype(), specialized.type(output).shape()});
  }
  for (const Node& node : specialized.nodes) {
    if (origins_.empty() || origins_.back() != node.origin) origins_.push_back(node.origin);
  }
  Schedule schedule = make_schedule(std::move(specialized));
  MemoryPlan memory = plan_memory(schedule, updated);
  arena_bytes_ = memory.arena_bytes[0];
  may_overwrite_input_ = std::move(memory.may_overwrite_input);
  for (const ValueId constant : schedule.graph.constants) {
    memory.homes[constant].index = constants_.size();
    constants_.push_back(schedule.graph.type(constant));
    constant_addresses_.push_back(elements<void>(constants_.back()));
  }

  const auto address = [&](Place place) {
    const Home& home = memory.homes[place.storage];
    if (home.kind == Home::Kind::arena) return Address{0, 0, static_cast<std::int64_t>(home.index) + place.offset};
    return Address{static_cast<std::uint32_t>(home.kind), static_cast<std::uint32_t>(home.index), place.offset};
  };
  for (std::size_t s = 0; s < schedule.steps.size(); ++s) {
    Step& step = schedule.steps[s];
    std::vector<Address> reads, writes;
    for (const Place& input : step.inputs) reads.push_back(address(input));
    for (const ValueId output : step.outputs) writes.push_back(address({output}));
    add_step({.run = std::move(step.kernel.run), .scratch = memory.scratch[s], .origin = step.origin.get()}, reads,
             writes, std::move(step.label));
    if (!poison_dead_memory) continue;
    const auto poison = [dead = memory.freed[s]](const Buffers& buffers) {
      for (const Stretch& stretch : dead) std::memset(buffers.scratch + stretch.offset, 0xff, stretch.bytes);
      return Fault();
    };
    add_step({.run = poison}, {}, {}, "poison");
  }
  for (std::size_t u = 0; u < updated.size(); ++u) {
    const ValueId value = schedule.graph.outputs[outputs_.size() + u];
    if (memory.homes[value].kind != Home::Kind::arena) continue;
    const auto copy = [bytes = schedule.bytes(value)](const Buffers& buffers) {
      std::memcpy(buffers.outputs[0], buffers.inputs[0], bytes);
      return Fault();
    };
    const Address from = address({value}), to = address({schedule.graph.inputs[updated[u]]});
    add_step({.run = copy}, {&from, 1}, {&to, 1}, text("Update {}", schedule.graph.type(value).shape()));
  }
}

void Routine::add_step(BoundStep step, std::span<const Address> inputs, std::span<const Address> outputs,
                       std::string label) {
  step.first = static_cast<std::uint32_t>(addresses_.size());
  step.inputs = static_cast<std::uint32_t>(inputs.size());
  step.outputs = static_cast<std::uint32_t>(outputs.size());
  addresses_.insert(addresses_.end(), inputs.begin(), inputs.end());
  addresses_.insert(addresses_.end(), outputs.begin(), outputs.end());
  table_bytes_ = std::max(table_bytes_, align_up((inputs.size() + outputs.size()) * sizeof(void*)));
  steps_.push_back(std::move(step));
  labels_.push_back(std::move(label));
}

Fault Routine::run(const Buffers& buffers, std::size_t first_step, std::size_t end_step) const noexcept {
  void** table = buffers.temporary<void*>();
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
      return fault;
    }
  }
  return {};
}

std::string Routine::describe() const {
  std::string lines;
  for (std::size_t s = 0; s < steps_.size(); ++s) {
    std::vector<std::string> targets;
    for (const Address& address :
         std::span(addresses_).subspan(steps_[s].first + steps_[s].inputs, steps_[s].outputs)) {
      const auto kind = static_cast<Home::Kind>(address.kind);
      targets.push_back(kind == Home::Kind::arena    ? text("@{}", address.offset)
                        : kind == Home::Kind::output ? text("output {}", address.index)
                                                     : "its parameter");
    }
    lines += fmt::format("{:>5}  {} -> {}\n", s, labels_[s], join(targets));
  }
  return lines;
}

}  // namespace spool::detail
