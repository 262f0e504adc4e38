#include "passes/batches.hpp"

#include <unordered_map>

#include "core/builtins.hpp"
#include "cpu/dispatch.hpp"
#include "op/pointwise.hpp"

namespace spool::detail::ir {
namespace {

constexpr Id kMinScalarCalls = 3;

bool is_cosine(const Instruction& call) { return call.function->name == "cos"; }

}  // namespace

Loop vector_loop(const Instruction& instruction) {
  if (instruction.opcode != Opcode::math) return nullptr;
  const ElementKernels& loops = element_kernels(instruction.type.dtype);
  if (is_cosine(instruction) || instruction.function->name == "sin") return loops.sines_and_cosines;
  static const std::pair<const MathFunction*, const OpDef*> operators[] = {
      {&math_function("exp"), &builtin<"Exp">()},  {&math_function("expm1"), &builtin<"Expm1">()},
      {&math_function("log"), &builtin<"Log">()},  {&math_function("log1p"), &builtin<"Log1p">()},
      {&math_function("erf"), &builtin<"Erf">()},  {&math_function("erfc"), &builtin<"Erfc">()},
      {&math_function("tanh"), &builtin<"Tanh">()}};
  for (const auto& [function, op] : operators) {
    if (function == instruction.function) return loops.values[op->pointwise->vector_index];
  }
  return nullptr;
}

std::optional<Batch> batch_at(const Function& function, Id first, int lanes) {
  const Loop loop = vector_loop(function[first]);
  if (!loop) return std::nullopt;
  Id end = first + 1;
  while (end < function.size() && vector_loop(function[end]) == loop && function[end].operands[0] < first) ++end;
  if (lanes == 1 && end - first < kMinScalarCalls) return std::nullopt;

  Batch batch{loop};
  std::unordered_map<Id, std::int64_t> positions;
  for (Id call = first; call < end; ++call) {
    const auto [entry, added] = positions.try_emplace(function[call].operands[0], std::ssize(batch.arguments));
    if (added) batch.arguments.push_back(entry->first);
    batch.results.push_back(entry->second);
  }
  const ElementKernels& loops = element_kernels(function[first].type.dtype);
  const std::int64_t register_lanes = product_kernels(function[first].type.dtype).lanes;
  while (std::ssize(batch.arguments) * lanes % register_lanes != 0) batch.arguments.push_back(batch.arguments.back());
  batch.size = std::ssize(batch.arguments) * (loop == loops.sines_and_cosines ? 2 : 1);
  for (Id call = first; call < end; ++call)
    batch.results[call - first] += is_cosine(function[call]) ? std::ssize(batch.arguments) : 0;
  return batch;
}

}  // namespace spool::detail::ir
