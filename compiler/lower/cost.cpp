#include "lower/cost.hpp"

#include "kernel/scopes.hpp"
#include "lower/node.hpp"
#include "schedule/step.hpp"

namespace spool::detail {
namespace {

// Costs are counted in the interpreter's arithmetic instructions. These were measured on x86-64.
constexpr int kMathCost = 8, kHandlerCost = 2;
// One vector loop of a tile program.
constexpr int kLoopCost = 4, kMathLoopCost = 12;
// A step of its own that only moves elements, that makes one pass over them, or that does more.
constexpr int kMovingStepCost = 12, kCostPerInput = 4, kOnePassStepCost = 16, kStepWithKernelCost = 50;

struct Tally {
  int arithmetic = 0, accesses = 0;
  bool calls_math = false;
};

// Nothing if the function has a loop.
std::optional<Tally> tally_of(const ir::Function& function) {
  const ir::Scopes scopes(function);
  Tally tally;
  for (ir::Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    if (is_loop(instruction.opcode)) return std::nullopt;
    const ir::Id last = instruction.operands[1];
    switch (instruction.opcode) {
      case ir::Opcode::constant:
      case ir::Opcode::end: break;
      case ir::Opcode::load:
      case ir::Opcode::store: ++tally.accesses; break;
      case ir::Opcode::math:
        tally.arithmetic += kMathCost;
        tally.calls_math = true;
        break;
      case ir::Opcode::add: tally.arithmetic += function[last].opcode == ir::Opcode::multiply ? 0 : 1; break;
      case ir::Opcode::if_:
        if (instruction.immediate != 0) id = scopes.end(id);
        [[fallthrough]];
      default:
        tally.arithmetic +=
            instruction.opcode != ir::Opcode::cast && instruction.type.dtype != int64 ? 1 : kHandlerCost;
    }
  }
  return tally;
}

int penalty_of(const Call& call, const Tally& tally) {
  if (call.op.pointwise) return tally.arithmetic - (tally.calls_math ? kMathLoopCost : kLoopCost);
  const Structure::Kind kind = call.op.structure.kind;
  if (tally.arithmetic == 0 || kind == Structure::placement)
    return tally.accesses - kMovingStepCost -
           kCostPerInput * static_cast<int>(call.op.inputs.max == Arity::kAny ? call.size() : 0);
  // Many of the loads and stores are free, because their other end is in the same kernel.
  const bool makes_one_pass = kind == Structure::reduction || kind == Structure::cumulative;
  return tally.arithmetic + tally.accesses * 2 / 3 - (makes_one_pass ? kOnePassStepCost : kStepWithKernelCost);
}

std::size_t signature_of(const Call& call, const Types& results) {
  std::size_t hash = mix_hash(std::hash<const OpDef*>()(&call.op), hash_of(call.attrs));
  const auto add = [&](DType dtype, const Shape& shape) {
    hash = mix_hash(mix_hash(hash, index_of(dtype)), shape.size());
    for (const Dim size : shape) hash = mix_hash(hash, size);
  };
  for (std::size_t i = 0; i < call.size(); ++i) add(call.dtype(i), call.shape(i));
  for (const Type& result : results) add(result.dtype, result.shape);
  return hash;
}

}  // namespace

thread_local bool force_scalar_code = false;

std::optional<int> ScalarCosts::penalty(const Call& call, const Types& results) {
  if (!call.op.execution.emit) return std::nullopt;
  if (!has_elements(results) || force_scalar_code) return 0;
  // A larger output would cost more than its own step only to store.
  const std::int64_t max_elements = kMaxScalarElements + 2 * (call.size() - 1);
  if (product(results[0].shape) > max_elements) return std::nullopt;
  const auto [entry, added] = known_.try_emplace(signature_of(call, results));
  if (!added) return entry->second;

  ir::Builder code(kInterpreter);
  code.allow_unrolling(kMaxUnrolledIterations);
  emit_on_arguments(code, call, results);
  if (const std::optional<Tally> tally = tally_of(std::move(code).finish("trial")))
    entry->second = penalty_of(call, *tally);
  return entry->second;
}

}  // namespace spool::detail
