#include "import/folder.hpp"

#include "op/inference.hpp"

namespace spool::detail::onnx {
namespace {

// A larger result is folded only if its inputs are as large, so that a broadcast stays a broadcast.
constexpr std::int64_t kLargestFoldedGrowth = 1024;

bool is_foldable(const Call& call, std::span<const Var> traced) {
  std::int64_t budget = 0;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (call.op.shape_only.has(i) && is_known(call.shape(i))) continue;
    if (!is_plain(call[i]) || is_abstract(tensor_of(call[i]))) return false;
    budget += tensor_of(call[i]).size();
  }
  return !call.op.has_subgraphs() && std::all_of(traced.begin(), traced.end(), [&](const Var& result) {
    return is_known(dims(result)) && product(dims(result)) <= std::max(budget, kLargestFoldedGrowth);
  });
}

bool has_known_elements(const Var& result) {
  const Tensor known = known_elements(result);
  if (!known.defined()) return false;
  const std::vector<Dim> values = known.to_vector<Dim>();
  return std::all_of(values.begin(), values.end(), [](Dim value) { return is_known(value); });
}

}  // namespace

// The tracer sees every call, to check it and give its shapes. Nodes that nothing reads are pruned at the end.
void Folder::process(const Call& call, Var* outputs) {
  const auto outside = suspend();
  apply(call, outputs);
  const std::span results(outputs, call.outputs);
  if (is_foldable(call, results)) {
    try {
      const Eagerly eagerly;
      const Vars folded = call.op.apply_all(call.inputs, call.attrs, call.outputs);
      std::copy(folded.begin(), folded.end(), outputs);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): bad data is reported if the node ever runs
    }
  }
  for (Var& result : results) {
    if (is_abstract(tensor_of(result)) && has_known_elements(result)) result = known_elements(result);
  }
}

}  // namespace spool::detail::onnx
