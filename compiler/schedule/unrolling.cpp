#include "schedule/unrolling.hpp"

#include "core/builtins.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// Past this many elements in all, code takes long to build and no longer fits the processor's caches.
constexpr std::int64_t kMaxUnrolledElements = 400'000;
// A pointwise node of this size costs about as much to compile in either way, so that limit does not apply to it.
constexpr std::int64_t kMaxTinyElements = 4;

// In a loop over rows, one instruction does at least this many elements.
constexpr std::int64_t kMinLanes = 4;

bool is_linear(const OpDef& op) { return !op.derivative.linear.empty() || op.derivative.bilinear; }

// Whether it makes no instruction for most of its elements, since it moves them or adds zeros to them.
bool is_nearly_free(const Schedule& schedule, const Node& node) {
  const OpDef* op = node.op;
  if (is_builtin<"Where">(*op)) return schedule.graph.is_constant(schedule.places[node.inputs[0]].storage);
  if (is_builtin<"Add", "Sub", "Neg">(*op)) return schedule.roles[node.first_output].is_seeded;
  const Structure& structure = op->structure;
  return !structure.moved.empty() || structure.kind == Structure::placement || structure.kind == Structure::scatter;
}

}  // namespace

std::int64_t Unrolling::elements_of(ValueId id, Dim rows) const {
  const Tensor& type = schedule_.graph.type(id);
  return std::count(type.shape().begin(), type.shape().end(), rows) > 0 ? type.size() / rows : type.size();
}

bool Unrolling::suits(const Node& node, Dim rows, FunctionRef<bool(ValueId)> in_group) const {
  const OpDef& op = *node.op;
  if (!op.execution.emit || node.outputs != 1 || op.has_subgraphs()) return false;
  const std::int64_t size = elements_of(node.first_output, rows);
  if (size == 0) return false;
  if (spent_ > kMaxUnrolledElements)
    return op.pointwise && rows == 1 && size <= std::min(limits_.plain, kMaxTinyElements);
  const bool is_seeded = schedule_.roles[node.first_output].is_seeded;
  const std::int64_t limit = is_seeded ? limits_.seeded : limits_.plain * (rows > 1 ? kMinLanes : 1);
  if (op.pointwise && size <= limit) return true;
  if (size > limits_.moved) return false;

  // Any other node only follows its inputs, which saves storing them. Its indices must be known.
  std::int64_t from_group = 0, from_memory = 0, largest = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i], storage = schedule_.places[input].storage;
    if (op.shape_only.has(i)) continue;
    largest = std::max(largest, elements_of(input, rows));
    if (schedule_.graph.is_constant(storage)) continue;
    if (!is_float(schedule_.graph.type(input).dtype())) return false;
    in_group(input) ? from_group += std::min(elements_of(input, rows), elements_of(storage, rows))
                    : from_memory += elements_of(input, rows);
  }
  if (from_group == 0 || largest > limits_.moved) return false;
  if (is_nearly_free(schedule_, node))
    return from_memory <= from_group + limit && (is_seeded || size <= 2 * from_group + limit);
  // Elsewhere a small product or sum is judged by its cost, but that does not know of zeros or of lanes.
  return (is_seeded || rows > 1) && is_linear(op) && std::max(size, largest) <= limit;
}

}  // namespace spool::detail
