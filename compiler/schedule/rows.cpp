#include "schedule/rows.hpp"

#include <cstring>
#include <map>

#include "core/axis_labels.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// A batch fills the widest vector that every instruction set has.
constexpr Dim kMinRows = 8;
constexpr int kMinBatchedNodes = 8;

// In its storage.
std::vector<std::int64_t> offsets_of_first_row(const Schedule& schedule, ValueId view, std::int64_t axis) {
  const Tensor& type = schedule.graph.type(view);
  std::vector<std::int64_t> offsets;
  append_offsets(row_shape(type.shape(), axis), type.strides(),
                 schedule.places[view].offset / static_cast<std::int64_t>(size_of(type.dtype())), offsets);
  return offsets;
}

// Whether each row of a view lies within the same row of its storage.
bool is_aligned(const Schedule& schedule, ValueId view, std::int64_t axis) {
  const ValueId storage = schedule.places[view].storage;
  if (view == storage) return axis == schedule.row_axes[storage];
  const std::int64_t stride = row_stride(schedule, storage);
  if (axis == kNoRowAxis || schedule.graph.type(view).strides()[axis] != stride) return false;
  const Dim rows = schedule.graph.type(storage).shape()[schedule.row_axes[storage]];
  return std::ranges::all_of(offsets_of_first_row(schedule, view, axis),
                             [&](std::int64_t offset) { return offset / stride % rows == 0; });
}

// Vector code has only floats and masks, so an integer must be a constant, and the same in every row.
bool has_lanes(const Schedule& schedule, ValueId input, std::int64_t axis) {
  const Tensor &type = schedule.graph.type(input), &storage = schedule.graph.type(schedule.places[input].storage);
  if (is_float(type.dtype()) || type.dtype() == boolean) return true;
  if (is_abstract(storage)) return false;
  return axis == kNoRowAxis ||
         std::ranges::all_of(offsets_of_first_row(schedule, input, axis), [&](std::int64_t offset) {
           return is_same_in_every_row(storage, offset, type.strides()[axis], type.shape()[axis]);
         });
}

// An attribute or a constant may name the number of rows.
bool applies_to_one_row(const Call& call, const Axes& axes, const Shape& expected) {
  try {
    const Vars inputs = row_inputs(call, axes);
    return call.op.infer({call.op, inputs, call.attrs, call.outputs})[0].shape == expected;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Shape row_shape(Shape shape, std::int64_t row_axis) {
  if (row_axis != kNoRowAxis) shape[row_axis] = 1;
  return shape;
}

Axes input_row_axes(const Call& call, const Types& results, std::int64_t output_axis) {
  const AxisLabels labels = label_axes(call, results);
  Axes axes;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Axes& own = labels.inputs[i];
    const std::int64_t axis = std::find(own.begin(), own.end(), labels.outputs[0][output_axis]) - own.begin();
    axes.push_back(axis < std::ssize(own) && call.shape(i)[axis] > 1 ? axis : kNoRowAxis);
  }
  return axes;
}

Vars row_inputs(const Call& call, const Axes& axes) {
  Vars inputs;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const bool stays = axes[i] == kNoRowAxis && !is_abstract(tensor_of(call[i]));
    inputs.push_back(stays ? call[i] : Var(make_abstract(call.dtype(i), row_shape(call.shape(i), axes[i]))));
  }
  return inputs;
}

void append_offsets(const Shape& shape, const Shape& strides, std::int64_t first, std::vector<std::int64_t>& offsets) {
  if (product(shape) == 0) return;
  const std::size_t start = offsets.size();
  offsets.push_back(first);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::size_t block = offsets.size() - start;
    for (std::size_t k = 0; k < block * (shape[axis] - 1); ++k) offsets.push_back(offsets[start + k] + strides[axis]);
  }
}

bool is_same_in_every_row(const Tensor& constant, std::int64_t offset, std::int64_t stride, Dim rows) {
  const auto width = static_cast<std::int64_t>(size_of(constant.dtype()));
  const std::byte* first = elements<std::byte>(constant) + offset * width;
  for (Dim row = 1; row < rows && stride != 0; ++row) {
    if (std::memcmp(first, first + row * stride * width, width) != 0) return false;
  }
  return true;
}

std::int64_t row_stride(const Schedule& schedule, ValueId storage) {
  return contiguous_strides(schedule.graph.type(storage).shape())[schedule.row_axes[storage]];
}

// The axes of seeded values are left out, because their elements are better computed one by one.
std::vector<Dim> find_batch_sizes(const GraphData& graph, const std::vector<Role>& roles) {
  std::map<Dim, int, std::greater<>> nodes;
  for (const Node& node : graph.nodes) {
    const Shape& shape = graph.type(node.first_output).shape();
    if (node.op->pointwise && !roles[node.first_output].is_seeded && !shape.empty())
      ++nodes[*std::max_element(shape.begin(), shape.end())];
  }
  std::vector<Dim> sizes;
  for (const auto& [size, count] : nodes) {
    if (size >= kMinRows && count >= kMinBatchedNodes) sizes.push_back(size);
  }
  return sizes;
}

std::optional<std::int64_t> find_row_axis(const Schedule& schedule, const Node& node, Dim rows,
                                          FunctionRef<bool(ValueId)> in_group) {
  Vars inputs;
  const Call call = schedule.call_of(node, inputs);
  const Types results = schedule.results_of(node);
  const Shape& shape = results[0].shape;
  const AxisLabels labels = label_axes(call, results);
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != rows || labels.outputs[0][axis] < 0) continue;
    const Axes axes = input_row_axes(call, results, axis);
    bool fits = true;
    for (std::size_t i = 0; i < call.size() && fits; ++i) {
      const ValueId input = node.inputs[i];
      fits = (call.op.shape_only.has(i) || has_lanes(schedule, input, axes[i])) &&
             (!in_group(input) || is_aligned(schedule, input, axes[i]));
    }
    if (fits && (call.op.pointwise || applies_to_one_row(call, axes, row_shape(shape, axis)))) return axis;
  }
  return std::nullopt;
}

}  // namespace spool::detail
