#include "kernels/gathering.hpp"

#include "movement/gathering.hpp"
#include "rules/grid.hpp"
#include "rules/pieces.hpp"
#include "rules/rules.hpp"

namespace spool::detail::cuda {
namespace {

/// Up to this many updates along the axis, one thread applies them all. Longer lines are sorted by index first.
constexpr std::int64_t kMaxUnsortedLineLength = 32;

Shape with_entry(Shape values, std::int64_t axis, std::int64_t value) {
  values[axis] = value;
  return values;
}

IndexArguments index_arguments(const Call& call, const Shape& data_strides) {
  return {{},
          nullptr,
          call.dtype(1) == int32,
          lowest_index(call),
          call.shape(0)[call.axis()],
          data_strides[call.axis()],
          fault_code("index {} is out of range for an axis of size {}", current_origin(call.op))};
}

std::optional<Kernel> bind_gather(Gpu& gpu, const Call& call, const Types&) {
  const GatherArguments bound{
      index_arguments(call, call.strides(0)), nullptr, nullptr,
      make_walk<2>(call.shape(1), {call.strides(1), with_entry(call.strides(0), call.axis(), 0)})};
  const Launcher launch = over_elements(gpu, kernel_name("gather_elements", call.dtype()), bound.walk.count);
  return Kernel{[bound, launch](const Buffers& buffers) {
    GatherArguments arguments = bound;
    arguments.data = buffers.inputs[0];
    arguments.indices = buffers.inputs[1];
    arguments.out = buffers.outputs[0];
    return launch(arguments);
  }};
}

// The last kernel of a scatter, with a thread for each position in `shape`.
class Updates {
 public:
  Updates(Gpu& gpu, const Call& call, std::string_view kernel, const Shape& shape, const Shape& index_strides)
      : launch_(over_elements(gpu, kernel_name(kernel, call.dtype()), product(shape))) {
    const std::int64_t axis = call.axis();
    const Shape out_strides = contiguous_strides(call.shape());
    bound_ = {index_arguments(call, out_strides)};
    bound_.adds = call.text("reduction") == "add";
    bound_.line_length = call.shape(1)[axis];
    bound_.index_step = index_strides[axis];
    bound_.update_step = call.strides(2)[axis];
    bound_.walk = make_walk<4>(shape, {with_entry(index_strides, axis, 0), with_entry(call.strides(2), axis, 0),
                                       with_entry(out_strides, axis, 0), with_entry(Shape(shape.size(), 0), axis, 1)});
  }

  Fault operator()(const Buffers& buffers, const SortEntry* sorted = nullptr) const {
    ScatterArguments arguments = bound_;
    arguments.indices = buffers.inputs[1];
    arguments.updates = buffers.inputs[2];
    arguments.out = buffers.outputs[0];
    arguments.sorted = sorted;
    return launch_(arguments);
  }

 private:
  Launcher launch_;
  ScatterArguments bound_;
};

// Lines that share their indices, as all do in the gradient of Gather, are sorted once.
Kernel bind_sorted_updates(Gpu& gpu, const Call& call) {
  const std::int64_t axis = call.axis(), length = call.shape(1)[axis];
  Shape lines = with_entry(call.shape(1), axis, 1);
  for (std::int64_t k = 0; k < call.rank(1); ++k) {
    if (call.strides(1)[k] == 0) lines[k] = 1;
  }
  const Shape entries = concatenated(lines, {length});
  const Shape line_starts = broadcast_strides(lines, contiguous_strides(entries), lines);
  const ScatterKeysArguments bound{index_arguments(call, call.strides(0)), nullptr, length,
                                   make_walk<1>(entries, {concatenated(call.strides(1), {call.strides(1)[axis]})})};
  const LineSort sort(gpu, bound.walk.count, length);
  const auto run = [bound, sort, keys = over_elements(gpu, "scatter_keys", bound.walk.count),
                    updates =
                        Updates(gpu, call, "scatter_sorted", call.shape(1), line_starts)](const Buffers& buffers) {
    ScatterKeysArguments arguments = bound;
    arguments.indices = buffers.inputs[1];
    arguments.entries = sort.unsorted(buffers);
    if (const Fault fault = keys(arguments)) return fault;
    if (const Fault fault = sort(buffers)) return fault;
    return updates(buffers, sort.sorted(buffers));
  };
  return {run, sort.scratch()};
}

std::optional<Kernel> bind_scatter(Gpu& gpu, const Call& call, const Types&) {
  Kernel copy = bind_copy(gpu, call.dtype(), call.shape(), call.strides(), contiguous_strides(call.shape()));
  if (product(call.shape(1)) == 0) return copy;
  Kernel updates =
      call.shape(1)[call.axis()] > kMaxUnsortedLineLength
          ? bind_sorted_updates(gpu, call)
          : Kernel{Updates(gpu, call, "scatter_lines", with_entry(call.shape(1), call.axis(), 1), call.strides(1))};
  return Kernel{[copy = std::move(copy), update = std::move(updates.run)](const Buffers& buffers) {
                  const Fault fault = copy.run(buffers);
                  return fault ? fault : update(buffers);
                },
                updates.scratch};
}

}  // namespace

Rules gathering_rules() { return {{"GatherElements", bind_gather}, {"ScatterElements", bind_scatter}}; }

}  // namespace spool::detail::cuda
