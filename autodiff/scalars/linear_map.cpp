// A LinearMap as an operator on the last axis. It is in no catalogue, since a file could not hold the map.
#include <spool/detail/linear_map.hpp>

#include "core/batching.hpp"
#include "dispatch/interpreter.hpp"
#include "graph/graph_data.hpp"

namespace spool::detail {
namespace {

// A graph is the one kind of attribute that owns something. So the map travels as the deleter of an empty graph, and
// lives as long as any tape that has recorded the call.
struct LinearMapOwner {
  LinearMap map;

  void operator()(const GraphData* graph) const { delete graph; }
};

Types infer_linear_map(const Call& call) {
  call.require(!active_tracer(), "a sparse solve on Reals cannot be traced or compiled: differentiate it eagerly");
  return {call.type()};
}

bool evaluate_linear_map(const Call& call, Var* outputs) {
  const LinearMap& map = std::get_deleter<LinearMapOwner>(call.graph("owner"))->map;
  const Tensor input = tensor_of(call[0]).contiguous();
  Tensor output = allocate(float64, call.shape());
  const std::span<const double> given = input.data<double>();
  const std::span<double> numbers(elements<double>(output), given.size());
  std::copy(given.begin(), given.end(), numbers.begin());
  const auto length = static_cast<std::size_t>(call.shape().back());
  for (std::size_t start = 0; start < numbers.size(); start += length)
    map(numbers.subspan(start, length), call.flag("transposed"));
  outputs[0] = std::move(output);
  return true;
}

const OpDef& linear_map_operator() {
  static const OpDef definition{
      .name = "LinearMap",
      .doc = "A constant matrix, given as code, times each vector along the last axis.",
      .signature = "x",
      .attrs = {required_attr("owner", AttrKind::graph), flag_attr("transposed", false)},
      .infer = infer_linear_map,
      .execution = {.evaluate = evaluate_linear_map},
      .derivative = {.vjp = first_input([](const Backward& call) {
                       return call.op(call.cotangents, call.attrs.with("transposed", !call.flag("transposed")));
                     }),
                     .linear = {0}},
      .batch = batch_as_leading_axis};
  return definition;
}

}  // namespace

std::vector<Real> apply_linear(const LinearMap& map, const std::vector<Real>& x) {
  const Var inputs[] = {pack(x)};
  return unpack(linear_map_operator()(inputs, {{"owner", Subgraph(new GraphData(), LinearMapOwner{map})}}));
}

}  // namespace spool::detail
