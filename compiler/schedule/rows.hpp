// Nodes that work on each row of a batch by itself, as those under a vmap do.
//
// A group of them is one loop over the rows, whose body is scalar code. Each value in it has an axis along which the
// rows lie, and one row of it has the same shape with 1 on that axis.
#pragma once

#include "runtime/function_ref.hpp"
#include "schedule/schedule.hpp"

namespace spool::detail {

/// For an input that is the same for every row.
inline constexpr std::int64_t kNoRowAxis = -1;

/// The shape of one row.
Shape row_shape(Shape shape, std::int64_t row_axis);

/// Each input's row axis, given the output's.
Axes input_row_axes(const Call& call, const Types& results, std::int64_t output_axis);

/// The inputs of a call on one row. Each is contiguous, but for constants that have no row axis.
Vars row_inputs(const Call& call, const Axes& axes);

/// Appends the offset of each element of a shape, in row-major order.
void append_offsets(const Shape& shape, const Shape& strides, std::int64_t first, std::vector<std::int64_t>& offsets);

/// Whether the element of a constant at `offset` comes again in each row, where those are `stride` apart.
bool is_same_in_every_row(const Tensor& constant, std::int64_t offset, std::int64_t stride, Dim rows);

/// The elements from one row to the next in a storage that a group of rows computes.
std::int64_t row_stride(const Schedule& schedule, ValueId storage);

/// The sizes that enough pointwise nodes have as their longest axis for it to be a batch.
std::vector<Dim> find_batch_sizes(const GraphData& graph, const std::vector<Role>& roles);

/// The output's row axis, if the node can be computed a row at a time. `in_group` tells which inputs the same loop
/// computes, and so has only one row of.
std::optional<std::int64_t> find_row_axis(const Schedule& schedule, const Node& node, Dim rows,
                                          FunctionRef<bool(ValueId)> in_group);

}  // namespace spool::detail
