#include "kernels/pooling.hpp"

#include "core/builtins.hpp"
#include "nn/pooling.hpp"
#include "rules/grid.hpp"
#include "rules/rules.hpp"

namespace spool::detail::cuda {
namespace {

// One of the kernels, with a thread for each of `count` elements.
std::optional<Kernel> bind_pool_kernel(Gpu& gpu, const Call& call, std::string_view kernel, std::int64_t count) {
  const Window w = pooling_windows(call);
  if (w.rank() > kPoolAxes) return std::nullopt;
  PoolArguments bound{};
  bound.planes = product(call.shape(), 0, 2);
  bound.counts_padding = kernel.starts_with("average") && call.flag("count_include_pad");
  for (std::size_t k = 0; k < w.rank(); ++k) {
    bound.axes[kPoolAxes - w.rank() + k] = {w.input[k],     w.output[k], w.kernel[k], w.strides[k],
                                            w.dilations[k], w.before[k], w.after[k]};
  }
  return Kernel{[bound, launch = over_elements(gpu, kernel_name(kernel, call.dtype()), count),
                 image = kernel.starts_with("max") ? call.size() - 1 : 0](const Buffers& buffers) {
    PoolArguments arguments = bound;
    arguments.values = buffers.inputs[0];
    arguments.image = buffers.inputs[image];
    arguments.out = buffers.outputs[0];
    arguments.winners = buffers.temporary<std::int64_t>();
    return launch(arguments);
  }};
}

template <Name Body>
std::optional<Kernel> bind_pool(Gpu& gpu, const Call& call, const Types& outputs) {
  return bind_pool_kernel(gpu, call, Body.letters, product(outputs[0].shape));
}

std::optional<Kernel> bind_max_pool_gradient(Gpu& gpu, const Call& call, const Types& outputs) {
  const std::int64_t windows = product(call.shape(0));
  const std::optional<Kernel> find = bind_pool_kernel(gpu, call, "max_pool_winners", windows);
  const std::optional<Kernel> spread = bind_pool<"max_pool_gradient">(gpu, call, outputs);
  if (!find || !spread) return std::nullopt;
  return Kernel{[find, spread](const Buffers& buffers) {
                  const Fault fault = find->run(buffers);
                  return fault ? fault : spread->run(buffers);
                },
                windows * sizeof(std::int64_t)};
}

}  // namespace

Rules pooling_rules() {
  return {{"MaxPool", bind_pool<"max_pool">},
          {"MaxPoolSelect", bind_pool<"max_pool">},
          {"MaxPoolGradient", bind_max_pool_gradient},
          {"AveragePool", bind_pool<"average_pool">},
          {"AveragePoolGradient", bind_pool<"average_pool_gradient">}};
}

}  // namespace spool::detail::cuda
