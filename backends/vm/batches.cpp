#include "vm/batches.hpp"

#include <map>

#include "core/builtins.hpp"
#include "cpu/dispatch.hpp"
#include "op/pointwise.hpp"

namespace spool::detail::vm {
namespace {

using ir::Id;
using ir::Opcode;

constexpr std::size_t kMinBatchSize = 4;
// How much cheap arithmetic may move up with a call. This is enough for the argument of a sigmoid's exponential.
constexpr int kMaxMovedDepth = 4;

// Calls move up only within a run of instructions that no control flow interrupts.
class Batcher {
 public:
  explicit Batcher(const ir::Function& function)
      : function_(function), placed_(function.size()), ready_at_(function.size()), depth_(function.size()) {}

  void add_run(Id begin, Id end) {
    waiting_.clear();
    for (Id id = begin; id < end; ++id) find_readiness(id, begin);
    for (Id id = begin; id < end; ++id) {
      if (!placed_[id] && !(vector_loop(function_[id]) && place_batch(id))) place(id);
    }
  }

  std::vector<Id> order, sizes;

 private:
  static auto kind_of(const ir::Instruction& call) { return std::pair(call.function, call.type.dtype); }

  // Finds the first position from which the instruction could be computed, by moving cheap operands up with it.
  void find_readiness(Id id, Id begin) {
    const ir::Instruction& instruction = function_[id];
    Id ready = begin;
    int depth = 0;
    for_each_operand(function_, instruction, [&](Id operand) {
      if (operand < begin) return;
      ready = std::max(ready, ready_at_[operand]);
      depth = std::max(depth, depth_[operand] + 1);
    });
    if (vector_loop(instruction)) waiting_[kind_of(instruction)].emplace(ready, id);
    const bool movable = is_movable(instruction) && depth < kMaxMovedDepth;
    ready_at_[id] = movable ? ready : id + 1;
    depth_[id] = movable ? depth : -1;
  }

  bool is_movable(const ir::Instruction& instruction) const {
    if (instruction.opcode != Opcode::load)
      return !has_effect(instruction.opcode) && instruction.opcode != Opcode::math;
    // A load through an index may be safe only after a check.
    return instruction.address.index == ir::kNone &&
           function_.buffers[instruction.address.buffer].kind == ir::Buffer::Kind::input;
  }

  bool place_batch(Id first) {
    auto& waiting = waiting_[kind_of(function_[first])];
    std::vector<Id> members;
    for (auto next = waiting.begin(); next != waiting.end() && next->first <= first;) {
      if (placed_[next->second]) {
        next = waiting.erase(next);
      } else {
        members.push_back(next++->second);
      }
    }
    if (members.size() < kMinBatchSize) return false;
    for (const Id member : members) place_operands(member);
    const std::size_t start = order.size();
    for (const Id member : members) place(member);
    sizes[start] = static_cast<Id>(members.size());
    return true;
  }

  void place_operands(Id id) {
    for_each_operand(function_, function_[id], [&](Id operand) {
      if (placed_[operand]) return;
      place_operands(operand);
      place(operand);
    });
  }

  void place(Id id) {
    placed_[id] = true;
    order.push_back(id);
    sizes.push_back(0);
  }

  const ir::Function& function_;
  std::vector<bool> placed_;
  std::vector<Id> ready_at_;
  std::vector<int> depth_;
  /// The calls of each function and type, by when they are ready.
  std::map<std::pair<const ir::MathFunction*, DType>, std::multimap<Id, Id>> waiting_;
};

}  // namespace

Loop vector_loop(const ir::Instruction& instruction) {
  if (instruction.opcode != Opcode::math) return nullptr;
  static const std::pair<const ir::MathFunction*, const OpDef*> operators[] = {
      {&ir::math_function("sin"), &builtin<"Sin">()},   {&ir::math_function("cos"), &builtin<"Cos">()},
      {&ir::math_function("exp"), &builtin<"Exp">()},   {&ir::math_function("log"), &builtin<"Log">()},
      {&ir::math_function("tanh"), &builtin<"Tanh">()}, {&ir::math_function("log1p"), &builtin<"Log1p">()},
      {&ir::math_function("erf"), &builtin<"Erf">()},   {&ir::math_function("erfc"), &builtin<"Erfc">()}};
  for (const auto& [function, op] : operators) {
    if (function == instruction.function) return kernels(instruction.type.dtype).values[op->pointwise->vector_index];
  }
  return nullptr;
}

std::vector<Id> form_batches(ir::Function& function) {
  Batcher batcher(function);
  Id begin = 0;
  for (Id id = 0; id < function.size(); ++id) {
    if (function[id].opcode >= Opcode::for_) batcher.add_run(std::exchange(begin, id + 1), id + 1);
  }
  batcher.add_run(begin, function.size());
  if (!std::ranges::is_sorted(batcher.order)) reorder(function, batcher.order);
  return std::move(batcher.sizes);
}

}  // namespace spool::detail::vm
