// A pure graph, fully compiled. It runs like any kernel, which is how loops and branches hold their bodies. On a
// device, its buffers and scratch are there, and running it joins the recording in progress.
#pragma once

#include <spool/device.hpp>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// For tests: routines compiled on this thread while it is set overwrite their memory as soon as it is dead.
extern thread_local bool poison_dead_memory;

struct ByteRange;

class Routine {
 public:
  /// A concrete input counts as a constant. The graph's last `updated.size()` outputs overwrite the inputs at those
  /// positions, and have no place in Buffers::outputs.
  Routine(const GraphData& graph, std::span<const Tensor> inputs, Device device,
          std::span<const std::size_t> updated = {});

  const Types& outputs() const { return outputs_; }
  std::size_t scratch() const { return table_bytes_ + arena_bytes_; }
  std::size_t steps() const { return steps_.size(); }
  /// For a device: about how many kernels a run records.
  std::size_t launches() const { return launches_; }
  const std::string& label(std::size_t step) const { return labels_[step]; }
  /// Whether output j may be given the address of input j.
  bool may_overwrite_input(std::size_t j) const { return may_overwrite_input_[j]; }
  /// The input that a caller may pass again as output j, which is then updated in place.
  std::optional<std::size_t> overwritten_input(std::size_t j) const { return overwritten_inputs_[j]; }

  Fault run(const Buffers& buffers) const noexcept { return run(buffers, 0, steps_.size()); }
  Fault run(const Buffers& buffers, std::size_t first_step, std::size_t end_step) const noexcept;

  /// The same as run(), for a caller that runs it very often on the CPU.
  static Kernel as_kernel(const std::shared_ptr<const Routine>& routine);

  /// A line for each step, with where its results go. In full, each is followed by its IR, or by its subgraphs.
  std::string describe(bool in_full = false) const;

 private:
  /// An offset from the arena, an input, an output or a constant. `kind` is a Location::Kind.
  struct Address {
    std::uint32_t kind;
    std::uint32_t index;
    std::int64_t offset;
  };

  struct BoundStep {
    std::function<Fault(const Buffers&)> run;
    /// In `addresses_`: the inputs, then the outputs.
    std::uint32_t first, inputs, outputs;
    std::size_t scratch;
    const Origin* origin;
  };

  void add_step(BoundStep step, std::span<const Address> inputs, std::span<const Address> outputs, std::string label);
  void add_poison(std::span<const ByteRange> dead);
  /// Gives the constant's position.
  std::uint32_t add_constant(const Tensor& value);
  Fault run_steps(const Buffers& buffers, void** table, std::size_t first_step, std::size_t end_step) const;
  void undo(std::size_t failed_step, void* const* const* bases, std::byte* arena) const;

  Device device_;
  std::vector<BoundStep> steps_;
  std::vector<Address> addresses_;
  std::vector<void*> constant_addresses_;
  /// The most addresses that a step has. On the CPU, their table comes first in the scratch.
  std::size_t table_size_ = 0;
  std::size_t table_bytes_ = 0;
  std::size_t launches_ = 0;
  std::size_t arena_bytes_ = 0;
  Types outputs_;
  std::vector<bool> may_overwrite_input_;
  std::vector<std::optional<std::size_t>> overwritten_inputs_;
  /// Steps by their position, with their Step::undo.
  std::vector<std::pair<std::size_t, std::function<void(void*, std::byte*)>>> undoable_;
  std::vector<std::string> labels_;
  std::vector<std::function<std::string()>> listings_;
  std::vector<Tensor> constants_;
  std::vector<OriginPtr> origins_;
};

}  // namespace spool::detail
