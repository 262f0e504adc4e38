#include "lower/cost.hpp"

#include "kernel/scopes.hpp"
#include "lower/node.hpp"
#include "passes/batches.hpp"
#include "schedule/rows.hpp"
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
  int arithmetic = 0, accesses = 0, math_calls = 0;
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
      case ir::Opcode::math: ++tally.math_calls; break;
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

int penalty_of(const Call& call, const Tally& tally, int speed) {
  const int work = tally.arithmetic / speed + tally.math_calls * kMathCost, accesses = tally.accesses / speed;
  if (call.op.pointwise) return work - (tally.math_calls > 0 ? kMathLoopCost : kLoopCost);
  const Structure::Kind kind = call.op.structure.kind;
  if (tally.arithmetic + tally.math_calls == 0 || kind == Structure::placement)
    return accesses - kMovingStepCost -
           kCostPerInput * static_cast<int>(call.op.inputs.max == Arity::kAny ? call.size() : 0);
  // Many of the loads and stores are free, because their other end is in the same kernel.
  const bool makes_one_pass = kind == Structure::reduction || kind == Structure::cumulative;
  return work + accesses * 2 / 3 - (makes_one_pass ? kOnePassStepCost : kStepWithKernelCost);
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
  const std::int64_t max_elements = profile_.max_elements + 2 * (call.size() - 1);
  if (product(results[0].shape) > max_elements) return std::nullopt;
  const auto [entry, added] = known_.try_emplace(signature_of(call, results));
  if (!added) return entry->second;

  ir::Builder code(profile_.target);
  code.allow_unrolling(profile_.max_iterations);
  emit_on_arguments(code, call, results);
  if (const std::optional<Tally> tally = tally_of(std::move(code).finish("trial")))
    entry->second = penalty_of(call, *tally, profile_.speed);
  return entry->second;
}

bool ScalarCosts::calls_math(const Call& pointwise) {
  const auto [entry, added] = calls_math_.try_emplace(&pointwise.op);
  if (!added) return entry->second;
  ir::Builder code(profile_.target);
  std::vector<ir::Value> inputs;
  for (std::size_t i = 0; i < pointwise.size(); ++i) inputs.push_back(*code.input(i, pointwise.dtype(i)));
  const ir::Id result = pointwise.op.pointwise->formula(pointwise, inputs.data()).id();
  for (ir::Id id = 0; id <= result; ++id) entry->second = entry->second || ir::vector_loop(code[id]);
  return entry->second;
}

// Costs are in cycles for each vector of rows, as measured on x86-64.
bool ScalarCosts::rows_pay(const Schedule& schedule, const Group& group) {
  constexpr double kTileElement = 1.7, kTileNode = 160;
  constexpr double kRowElement = 0.5, kRowCall = 25, kRowStridedElement = 4, kRowLatency = 3.5;
  // With fewer nodes, what is saved is lost again by reductions that no longer fuse, and by results that are not in
  // place.
  constexpr std::size_t kMinNodes = 24;
  // Up to this many operations, the processor starts on the next rows while it waits for a chain of results.
  constexpr double kMaxOverlapped = 100;
  if (group.nodes.size() < kMinNodes) return false;

  const auto rows = static_cast<double>(group.shape[0]);
  double elements = 0, calls = 0, widest_strided = 0, longest_chain = 0;
  std::unordered_map<ValueId, double> chains;
  Vars inputs;
  for (const Node* node : group.nodes) {
    const double own = static_cast<double>(schedule.graph.type(node->first_output).size()) / rows;
    elements += own;
    if (node->op->pointwise && calls_math(schedule.call_of(*node, inputs))) ++calls;
    if (row_stride(schedule, node->first_output) > 1) widest_strided = std::max(widest_strided, own);
    double chain = 0;
    for (const ValueId input : node->inputs) chain = std::max(chain, chains[schedule.places[input].storage]);
    longest_chain = std::max(longest_chain, chains[node->first_output] = chain + 1);
  }
  const double in_tiles = kTileElement * elements + kTileNode * static_cast<double>(group.nodes.size()) / rows;
  const double arithmetic =
      std::max(kRowElement * elements, elements > kMaxOverlapped ? kRowLatency * longest_chain : 0);
  // The group is taken to read two values whose rows are not next to each other, and to write one.
  return arithmetic + kRowCall * calls + kRowStridedElement * 3 * widest_strided < in_tiles;
}

}  // namespace spool::detail
