#include "import/constant_folder.hpp"

#include "dispatch/inference.hpp"
#include "passes/constants.hpp"

namespace spool::detail::onnx {
namespace {

// A parameter has a value too, but training changes it, so it must not be folded.
bool reads_only_plain_values(const Call& call) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.op.shape_only.has(i) && !is_plain(call[i])) return false;
  }
  return true;
}

bool has_known_elements(const Var& result) {
  const Tensor known = known_elements(result);
  if (!known.defined()) return false;
  const std::vector<Dim> values = known.to_vector<Dim>();
  return std::all_of(values.begin(), values.end(), [](Dim value) { return is_known(value); });
}

}  // namespace

// The tracer sees every call, to check it and give its shapes. Nodes that nothing reads are pruned at the end.
void ConstantFolder::process(const Call& call, Var* outputs) {
  const auto outside = suspend();
  apply(call, outputs);
  const std::span results(outputs, call.outputs);
  const auto traced_types = [&] {
    Types types;
    for (const Var& result : results) types.push_back({result.dtype(), dims(result)});
    return types;
  };
  if (reads_only_plain_values(call)) fold_constants(call, traced_types, outputs);
  for (Var& result : results) {
    if (is_abstract(tensor_of(result)) && has_known_elements(result)) result = known_elements(result);
  }
}

}  // namespace spool::detail::onnx
