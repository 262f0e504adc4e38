// One process's part in computing a graph on a whole batch.
//
// A value either has rows, and each process holds its share of them, or is whole and the same in every process.
// A sum over the rows adds up the processes' parts, and any other operator that needs all the rows collects them first.
// Where a whole value meets shares, its cotangent is added up in turn. So results and gradients are those of one
// process.
#pragma once

#include "rows/flow.hpp"

namespace spool::detail {

/// The rows [begin, end) of a batch of `rows`.
struct RowShare {
  Dim rows;
  Dim begin;
  Dim end;
};

/// The shape of a share of a value.
Shape share_shape(Shape whole, RowAxis axis, const RowShare& share);

/// Applies a flat graph with known sizes to this process's share of its inputs, and gives whole outputs. This works
/// only under a tracer, whose graph then has nodes of cluster_sum().
Vars apply_to_share(const GraphData& graph, const RowAxes& inputs, const RowShare& share, const Vars& arguments);

/// The sum of its input over all processes. It cannot run: see StagedFunction.
const OpDef& cluster_sum();

}  // namespace spool::detail
