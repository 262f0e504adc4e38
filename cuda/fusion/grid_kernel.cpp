#include "fusion/grid_kernel.hpp"

#include "fusion/tiling.hpp"
#include "kernel/grid.hpp"
#include "rules/grid.hpp"

namespace spool::detail::cuda {
namespace {

// The driver reserves a thread's local memory for every thread that the GPU could run.
constexpr std::size_t kMaxLocalBytes = 1024;
constexpr std::int64_t kGridThreads = 2 * kWarpThreads;

}  // namespace

std::optional<GeneratedKernel> write_grid_kernel(const ir::Function& function) {
  const std::int64_t items = grid_size(function), blocks = divide_up(items, kGridThreads);
  std::size_t local_bytes = 0;
  for (const ir::Buffer& buffer : function.buffers)
    local_bytes += buffer.kind == ir::Buffer::Kind::local ? buffer.size * size_of(buffer.type.dtype) : 0;
  if (items < kWarpThreads || blocks > INT32_MAX || local_bytes > kMaxLocalBytes) return std::nullopt;

  KernelSource code(/*wide_indices=*/true);
  code.line("const Index thread = (Index)blockIdx.x * {} + threadIdx.x;", kGridThreads);
  code.line("if (thread >= {}) return;", items);
  const auto declare = [&](const ir::Buffer& buffer) {
    const bool written = buffer.kind == ir::Buffer::Kind::output;
    const FusedOperand operand{written ? FusedOperand::Kind::output : FusedOperand::Kind::input, buffer.position};
    return code.operand(operand, text("{}{}", written ? "out" : "in", buffer.position), buffer.type.dtype, written)
        .name;
  };
  code.print(function, declare, {.reserved = {"thread"}, .grid_item = "thread"}, "return");
  return std::move(code).finish(blocks, kGridThreads);
}

}  // namespace spool::detail::cuda
