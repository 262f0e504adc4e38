#include "bind/undoable_scatter.hpp"

#include "core/builtins.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {

bool bind_undoable_scatter(const Schedule& schedule, const Node& node, Step& step) {
  const GraphData& graph = schedule.graph;
  const Tensor &data = graph.type(node.inputs[0]), &indices = graph.type(node.inputs[1]);
  if (2 * indices.size() > data.size() || indices.size() == 0 ||
      std::ranges::count(graph.inputs, step.inputs[0].storage) == 0 ||
      std::ranges::count(graph.outputs, node.first_output) == 0)
    return false;

  Vars given;
  const Call call = schedule.call_of(node, given);
  const Types result = {call.type()};
  const Attrs along = {{"axis", call.axis()}};
  const OpDef& gather = builtin<"GatherElements">();
  const Vars saved = {given[0], make_abstract(indices.dtype(), indices.shape()),
                      make_abstract(data.dtype(), indices.shape())};
  const Kernel save = gather.execution.bind({gather, std::span(given).first(2), along}, {}),
               write = call.op.execution.bind(call, result),
               restore = call.op.execution.bind({call.op, saved, along}, result);
  const StridedCopy save_indices(indices.dtype(), indices.shape(), indices.strides(),
                                 contiguous_strides(indices.shape()));

  // The scratch holds the indices, the old elements, and then the scratch of the scatter itself.
  const std::size_t old_at = align_up(byte_size(indices)), rest_at = old_at + align_up(byte_size(tensor_of(saved[2])));
  const auto run = [=](const Buffers& buffers) {
    void* old = buffers.scratch + old_at;
    // This meets any bad index before an element is written.
    if (const Fault fault = save.run({buffers.inputs, &old, nullptr})) return fault;
    save_indices(buffers.inputs[1], buffers.scratch);
    return write.run({buffers.inputs, buffers.outputs, buffers.scratch + rest_at});
  };
  step.kernel = {run, rest_at + write.scratch};
  step.undo = [=](void* output, std::byte* scratch) {
    void* inputs[] = {output, scratch, scratch + old_at};
    restore.run({inputs, &output, nullptr});
  };
  return true;
}

}  // namespace spool::detail
