#include <cmath>
#include <spool/ops.hpp>
#include <spool/quantize.hpp>

#include "core/shapes.hpp"
#include "dispatch/parameters.hpp"
#include "graph/tracer.hpp"
#include "graph_values.hpp"
#include "modes/retrace.hpp"
#include "passes/narrow_weights.hpp"
#include "tensor/elements.hpp"
#include "text/error_context.hpp"
#include "weight_views.hpp"

namespace spool {

using namespace detail;

namespace {

// The elements, and for an integer type any scale and zero point, as Dequantize takes them.
struct NarrowWeight {
  Var elements, scale, zero_point;
  std::int64_t block_size = 0;

  Var values(const Var& stored) const {
    return scale.defined() ? dequantize(stored, scale, block_size, zero_point) : cast(stored, float32);
  }
};

// A scale for each run of `block` along the last axis of a matrix.
NarrowWeight rounded_rows(const Var& matrix, DType type, std::int64_t block) {
  const Dim rows = matrix.size(0), length = matrix.size(1), blocks = (length + block - 1) / block;
  const Var runs = reshape(pad(matrix, {0, 0}, {0, blocks * block - length}), {rows, blocks, block});
  const Var low = min(reduce_min(runs, -1, true), 0), high = max(reduce_max(runs, -1, true), 0);
  const Var step = type == int8 ? max(high, -low) / 127 : high / 255 - low / 255;
  const Var scale = where(step > 0, step, 1);
  const Var zero_point = type == int8 ? Var(zeros({}, int8)) : cast(round(-low / scale), uint8);
  const Var elements = reshape(op<"Quantize">({runs / scale, zero_point}), {rows, blocks * block});
  return {slice(elements, 1, 0, length), squeeze(scale, {2}), type == int8 ? Var() : squeeze(zero_point, {2})};
}

// A matrix gets blocks along the axis of its inputs. Any other tensor gets a scale for each position on its first axis.
NarrowWeight narrow_weight(const Var& weight, bool inputs_first, const QuantizeOptions& options) {
  if (is_half(options.type)) return {cast(weight, options.type)};
  const Var matrix = inputs_first ? transpose(weight) : flatten(weight, 1);
  const bool has_blocks = weight.rank() == 2 && options.block_size > 0 && options.block_size < matrix.size(1);
  NarrowWeight narrow = rounded_rows(matrix, options.type, has_blocks ? options.block_size : matrix.size(1));
  narrow.block_size = has_blocks ? options.block_size : 0;
  for (Var* part : {&narrow.elements, &narrow.scale, &narrow.zero_point}) {
    if (!part->defined()) continue;
    if (inputs_first) *part = transpose(*part);
    if (weight.rank() > 2)
      *part =
          reshape(*part, part == &narrow.elements ? weight.shape() : concatenated({-1}, Shape(weight.rank() - 1, 1)));
    *part = part->value().contiguous();
  }
  return narrow;
}

// For each matrix: whether its first axis is the one that its first product sums over. A lookup reads whole rows, which
// are then the channels.
std::map<ValueId, bool> summed_axes(const GraphData& graph) {
  std::map<ValueId, bool> first;
  for (const MatrixUse& use : matrix_uses(graph)) first.try_emplace(use.parameter, !use.looks_up && use.inputs_first);
  return first;
}

Quantized quantized(const GraphData& graph, const QuantizeOptions& options) {
  constexpr std::int64_t kMaxKeptElements = 1024;
  if (!is_narrow(options.type)) fail("the type is {}, but must be float16, bfloat16, int8 or uint8", options.type);
  if (options.block_size < 0) fail("the block size is {}, but must be at least 0", options.block_size);
  require_type_on(graph.device, options.type);
  const EagerScope apart_from_the_caller;
  const std::set<std::string> kept = matching(options.keep, parameter_names(graph));
  const std::map<ValueId, bool> inputs_first = summed_axes(graph);

  std::map<ValueId, NarrowWeight> weights;
  std::map<std::string, double> errors;
  for (const Parameter& parameter : graph.parameters) {
    const std::string& name = graph.values[parameter.value].name;
    const Var weight = parameter.var.value();
    if (weight.dtype() != float32 || weight.rank() < 2 || product(weight.shape()) <= kMaxKeptElements ||
        parameter.update != parameter.value || kept.contains(name))
      continue;
    const auto summed = inputs_first.find(parameter.value);
    NarrowWeight narrow = narrow_weight(weight, summed != inputs_first.end() && summed->second, options);
    const double change = norm(narrow.values(narrow.elements) - weight).item();
    if (!std::isfinite(change))
      fail("\"{}\" has a value that is not finite, or does not fit {}: keep it as it is", name, options.type);
    errors[name] = change == 0 ? 0 : change / norm(weight).item();
    narrow.elements = parameter_owning(narrow.elements.value(), name);
    weights[parameter.value] = std::move(narrow);
  }
  if (weights.empty())
    fail("the graph has no float32 parameter of two axes or more and over {} elements", kMaxKeptElements);

  GraphData changed = graph;
  for (Parameter& parameter : changed.parameters) {
    if (weights.contains(parameter.value)) parameter.var = weights.at(parameter.value).elements;
  }
  changed = retrace(
      changed, [](const Node&, const Call& call, const Vars&) { return as_written(call); }, {},
      [&](ValueId id, const Var& stored) { return weights.contains(id) ? weights.at(id).values(stored) : stored; });
  if (std::optional<GraphData> fused = with_narrow_weights_fused(changed)) changed = std::move(*fused);
  return {GraphAccess::make(std::make_shared<const GraphData>(std::move(changed))), std::move(errors)};
}

}  // namespace

Quantized quantize(const Graph& graph, const QuantizeOptions& options) {
  return within("quantize", [&] { return quantized(data_of(graph), options); });
}

}  // namespace spool
