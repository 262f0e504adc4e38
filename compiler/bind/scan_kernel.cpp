#include "bind/scan_kernel.hpp"

#include <spool/plan.hpp>

#include "bind/device_steps.hpp"
#include "bind/routine.hpp"
#include "bind/strips.hpp"
#include "loops/blocks.hpp"
#include "loops/bodies.hpp"
#include "runtime/buffer_pool.hpp"
#include "schedule/memory.hpp"

namespace spool::detail {
namespace {

// The driver keeps some kilobytes for each kernel of a recording, and takes microseconds to prepare it.
constexpr std::size_t kMaxScanLaunches = 50'000;

// Runs one body `count` times, along the sequences from the position `start`.
class Stepper {
 public:
  Stepper(GraphData body, const ScanParts& parts, bool reverse, Dim start, Dim count, Dim steps_each, Device device)
      : on_device_(!device.is_cpu()), inputs_(body.inputs.size()), count_(count), states_(parts.states) {
    const auto rows = [&](std::size_t index, ValueId value) {
      const auto bytes = static_cast<std::int64_t>(byte_size(body.type(value)));
      return Rows{index, start * (bytes / steps_each) + (reverse ? (count - 1) * bytes : 0), reverse ? -bytes : bytes};
    };
    for (std::size_t i = parts.states; i < parts.states + parts.sequences; ++i)
      sequences_.push_back(rows(i, body.inputs[i]));

    ValueIds written(body.outputs.begin(), body.outputs.begin() + std::ssize(states_));
    for (std::size_t j = parts.states; j < body.outputs.size(); ++j) {
      const ValueId value = body.outputs[j];
      std::size_t i = 0;
      while (i < parts.states &&
             (states_[i].location != Location::alternating || (value != body.inputs[i] && value != written[i])))
        ++i;
      if (i < parts.states) {
        states_[i] = {value == written[i] ? Location::stacked_after : Location::stacked_before, rows(j, value)};
      } else {
        written.push_back(value);
        stacked_.push_back(rows(j, value));
      }
    }
    body.outputs = written;
    if (std::optional<Kernel> strips = on_device_ ? std::nullopt : bind_strips(body)) {
      body_ = std::move(*strips);
    } else {
      const auto routine = routine_ = std::make_shared<const Routine>(body, input_types(body), device);
      launches_ = routine->launches() * count;
      body_ = {[routine](const Buffers& buffers) { return routine->run(buffers); }, routine->scratch()};
    }

    addresses_ = inputs_ + written.size();
    bytes_ = on_device_ ? 0 : align_up(addresses_ * sizeof(void*));
    for (std::size_t i = 0; i < parts.states; ++i) {
      State& state = states_[i];
      const std::size_t bytes = byte_size(body.type(written[i]));
      state.copier = bind_plain_copy(device, body.type(written[i]));
      if (state.location == Location::alternating && routine_ && routine_->may_overwrite_input(i))
        state.location = Location::in_place;
      if (state.location == Location::alternating)
        state.spare = std::exchange(bytes_, bytes_ + (on_device_ ? align_for_device(bytes) : align_up(bytes)));
    }
  }

  std::size_t scratch() const { return bytes_ + body_.scratch; }
  std::size_t launches() const { return launches_; }
  std::string describe() const {
    return text("{} times{}", count_, routine_ ? "\n" + routine_->describe(true) : ", in strips\n");
  }

  /// Starts from the states at `initial`, which may be the outputs.
  Fault run(const Buffers& buffers, void* const* initial) const {
    if (!on_device_) return run(buffers, initial, buffers.temporary<void*>());
    return with_host_table(addresses_, [&](void** table) { return run(buffers, initial, table); });
  }

 private:
  Fault run(const Buffers& buffers, void* const* initial, void** table) const {
    void** inputs = table;
    void** outputs = inputs + inputs_;
    void** results = outputs + states_.size();
    std::copy_n(buffers.inputs, inputs_, inputs);
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const State& state = states_[i];
      const bool stays = state.location == Location::stacked_after ||
                         (state.location == Location::alternating && initial[i] != buffers.outputs[i]);
      outputs[i] = stays ? initial[i] : address(buffers, i, 0);
      if (const Fault fault = state.copy(initial[i], outputs[i])) return fault;
    }
    for (Dim done = 0; done < count_; ++done) {
      for (const Rows& rows : sequences_) inputs[rows.index] = rows.at(buffers.inputs, done);
      for (std::size_t i = 0; i < states_.size(); ++i)
        inputs[i] = std::exchange(outputs[i], address(buffers, i, done + 1));
      for (std::size_t j = 0; j < stacked_.size(); ++j) results[j] = stacked_[j].at(buffers.outputs, done);
      if (const Fault fault = body_.run({inputs, outputs, buffers.scratch + bytes_})) return fault;
    }
    for (std::size_t i = 0; i < states_.size(); ++i) {
      if (const Fault fault = states_[i].copy(outputs[i], buffers.outputs[i])) return fault;
    }
    return {};
  }

  /// The rows of an input or an output, in the order of the steps.
  struct Rows {
    std::size_t index;
    std::int64_t first, stride;

    void* at(void* const* buffers, Dim step) const {
      return static_cast<std::byte*>(buffers[index]) + first + step * stride;
    }
  };

  /// Where a state lives. One that is also stacked, as it is before or after each step, lives in that result.
  enum class Location : std::uint8_t { alternating, in_place, stacked_before, stacked_after };

  struct State {
    Location location = Location::alternating;
    Rows history;
    Kernel copier;
    /// In the scratch. The state alternates between this and the output, so that the last step writes the output.
    std::size_t spare;

    Fault copy(void* from, void* to) const { return from == to ? Fault() : copier.run({&from, &to, nullptr}); }
  };

  // Of state i after `done` steps.
  void* address(const Buffers& buffers, std::size_t i, Dim done) const {
    const State& state = states_[i];
    if (state.location == Location::stacked_after) return state.history.at(buffers.outputs, done - 1);
    if (state.location == Location::stacked_before && done < count_) return state.history.at(buffers.outputs, done);
    if (state.location == Location::alternating && (count_ - done) % 2 == 1) return buffers.scratch + state.spare;
    return buffers.outputs[i];
  }

  bool on_device_;
  std::size_t inputs_;
  Dim count_;
  std::vector<State> states_;
  std::vector<Rows> sequences_, stacked_;
  /// The number of the body's inputs and outputs.
  std::size_t addresses_;
  std::size_t bytes_;
  std::size_t launches_ = 0;
  Kernel body_;
  /// What `body_` runs, unless it works in strips.
  std::shared_ptr<const Routine> routine_;
};

}  // namespace

Shape zero_states(const Schedule& schedule, const Node& scan) {
  Vars inputs;
  const ScanParts parts(schedule.call_of(scan, inputs));
  Shape states;
  for (std::size_t i = 0; i < parts.states; ++i) {
    if (schedule.is_zero(scan.inputs[i])) states.push_back(static_cast<Dim>(i));
  }
  return states;
}

void bind_scan(const Call& call, const Types& outputs, const Shape& from_zero, Device device, Step& step) {
  const ScanParts parts(call);
  const GraphData body = specialize_body(call, outputs);
  const bool reverse = call.flag("reverse");
  std::vector<Stepper> steppers;
  Dim rest = parts.length;
  if (std::optional<Block> block = make_block(body, parts, reverse, from_zero)) {
    rest = parts.length % block->steps;
    steppers.emplace_back(std::move(block->body), parts, reverse, reverse ? rest : 0, parts.length / block->steps,
                          block->steps, device);
  }
  if (steppers.empty() || rest > 0)
    steppers.emplace_back(body, parts, reverse, reverse ? 0 : parts.length - rest, rest, 1, device);
  for (const Stepper& stepper : steppers) step.launches += stepper.launches();
  if (!device.is_cpu() && step.launches > kMaxScanLaunches) {
    throw NotCompilable(text("{}: its {} steps are more than {} kernels, which is too many for a plan on {}",
                             describe_place(call.op), parts.length, kMaxScanLaunches, device.name()));
  }
  const std::size_t scratch = std::max(steppers.front().scratch(), steppers.back().scratch());
  step.listing = [steppers] { return steppers[0].describe() + (steppers.size() > 1 ? steppers[1].describe() : ""); };
  step.kernel = {[steppers = std::move(steppers)](const Buffers& buffers) {
                   const Fault fault = steppers[0].run(buffers, buffers.inputs);
                   return fault || steppers.size() == 1 ? fault : steppers[1].run(buffers, buffers.outputs);
                 },
                 scratch};
}

}  // namespace spool::detail
