#include "passes/constants.hpp"

#include "dispatch/inference.hpp"
#include "dispatch/interpreter.hpp"

namespace spool::detail {
namespace {

// A larger result is folded only if its inputs are half as large, so that a broadcast stays a broadcast. The seeds of
// a Jacobian with 64 columns fit.
constexpr std::int64_t kMaxGrowth = 4096;

}  // namespace

bool fold_constants(const Call& call, FunctionRef<Types()> results, Var* outputs) {
  if (call.op.has_subgraphs() || !call.op.is_pure()) return false;
  std::int64_t read = 0;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (call.op.shape_only.has(i) && is_known(call.shape(i))) continue;
    if (is_abstract(tensor_of(call[i]))) return false;
    read += tensor_of(call[i]).size();
  }
  for (const Type& type : results()) {
    if (!is_known(type.shape) || product(type.shape) > std::max(2 * read, kMaxGrowth)) return false;
  }

  Vars folded(call.outputs);
  try {
    const EagerScope eagerly;
    apply(call, folded.data());
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return false;  // Bad data is reported if the node ever runs.
  }
  std::move(folded.begin(), folded.end(), outputs);
  return true;
}

}  // namespace spool::detail
