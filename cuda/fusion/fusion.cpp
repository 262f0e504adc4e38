#include "fusion/fusion.hpp"

#include "fusion/grid_kernel.hpp"
#include "fusion/group_kernels.hpp"
#include "fusion/kernel_cache.hpp"

namespace spool::detail::cuda {
namespace {

class FusedLaunch {
 public:
  FusedLaunch(Gpu& gpu, GeneratedKernel generated)
      : function_(compiled_kernel(gpu, generated.source, kFusedKernelName)),
        launcher_{&gpu,
                  function_.get(),
                  {static_cast<unsigned>(generated.blocks)},
                  {static_cast<unsigned>(generated.threads)}},
        operands_(std::move(generated.operands)),
        fault_codes_(std::move(generated.fault_codes)),
        capacity_(generated.capacity) {}

  Fault operator()(const Buffers& buffers) const noexcept { return launch_from<0>(buffers); }

 private:
  template <std::size_t I>
  Fault launch_from(const Buffers& buffers) const noexcept {
    if constexpr (I + 1 < std::size(kArgumentCapacities)) {
      if (capacity_ > kArgumentCapacities[I]) return launch_from<I + 1>(buffers);
    }
    return launch_with<kArgumentCapacities[I]>(buffers);
  }

  // Out of line, so that only a large kernel needs a large stack.
  template <std::size_t Capacity>
  SPOOL_NOINLINE Fault launch_with(const Buffers& buffers) const noexcept {
    FusedArguments<Capacity> arguments{};
    arguments.aligned = true;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const FusedOperand& operand = operands_[i];
      arguments.at[i] = operand.kind == FusedOperand::Kind::input    ? buffers.inputs[operand.index]
                        : operand.kind == FusedOperand::Kind::output ? buffers.outputs[operand.index]
                                                                     : buffers.scratch + operand.index;
      arguments.aligned &= reinterpret_cast<std::uintptr_t>(arguments.at[i]) % operand.alignment == 0;
    }
    std::copy(fault_codes_.begin(), fault_codes_.end(), arguments.codes);
    return launcher_(arguments);
  }

  std::shared_ptr<CUfunc_st> function_;
  Launcher launcher_;
  std::vector<FusedOperand> operands_;
  std::vector<unsigned> fault_codes_;
  std::size_t capacity_;
};

}  // namespace

Kernel fuse(Gpu& gpu, const ir::FusedLoop& loop) {
  GroupKernels written = write_kernels(loop, traits(gpu).multiprocessors);
  std::vector<FusedLaunch> launches;
  for (GeneratedKernel& kernel : written.kernels) launches.emplace_back(gpu, std::move(kernel));
  const auto run = [launches = std::move(launches)](const Buffers& buffers) {
    for (const FusedLaunch& launch : launches) {
      if (const Fault fault = launch(buffers)) return fault;
    }
    return Fault();
  };
  return {run, written.scratch};
}

std::optional<Kernel> bind_grid(Gpu& gpu, const ir::Function& function) {
  std::optional<GeneratedKernel> kernel = write_grid_kernel(function);
  if (!kernel) return std::nullopt;
  return Kernel{FusedLaunch(gpu, std::move(*kernel))};
}

}  // namespace spool::detail::cuda
