#include "passes/relax.hpp"

#include <algorithm>
#include <array>

#include "tensor/elements.hpp"

namespace spool::detail::ir {
namespace {

constexpr std::int64_t kMinChainOperations = 16;

// Whether a NaN in a float operand either reaches the result or does not matter.
bool passes_nan_on(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::add:
    case Opcode::subtract:
    case Opcode::multiply:
    case Opcode::divide:
    case Opcode::negate:
    case Opcode::abs:
    case Opcode::select: return true;
    case Opcode::cast: return is_float(instruction.type.dtype);
    default: return is_chain_rule(instruction.opcode);
  }
}

// By instruction: whether relaxing could make it NaN, and something then uses it that would not pass the NaN on.
std::vector<bool> values_to_test(const Function& function) {
  std::vector<bool> may_differ(function.size()), tested(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    may_differ[id] = is_chain_rule(function[id].opcode);
    for (const Id operand : function[id].operands) {
      if (operand == kNone || !may_differ[operand]) continue;
      passes_nan_on(function[id]) ? may_differ[id] = true : tested[operand] = true;
    }
  }
  return tested;
}

class Relaxer {
 public:
  explicit Relaxer(const std::shared_ptr<const Function>& exact)
      : exact_(*exact), fast_{.name = exact->name, .summary = exact->summary, .buffers = exact->buffers} {
    fast_.failures = exact->failures;
    fast_.notes = exact->notes;
    fast_.exact = exact;
    sums_.fill(kNone);
  }

  Function run() && {
    const std::vector<bool> tested = values_to_test(exact_);
    std::vector<Id> new_id(exact_.size());
    zero_ = append({.opcode = Opcode::constant, .type = int64});
    for (Id id = 0; id < exact_.size(); ++id) {
      Instruction instruction = exact_[id];
      // No branch is taken and no fault is reported on the word of a value that has not been tested.
      if (is_control(instruction.opcode) || instruction.opcode == Opcode::check) test_sums();
      if (is_chain_rule(instruction.opcode))
        instruction.opcode = instruction.opcode == Opcode::chain_divide ? Opcode::divide : Opcode::multiply;
      for_each_operand(fast_, instruction, [&](Id& operand) { operand = new_id[operand]; });
      new_id[id] = append(instruction);
      if (tested[id]) add_to_sum(new_id[id]);
    }
    test_sums();
    return std::move(fast_);
  }

 private:
  Id append(const Instruction& instruction) {
    fast_.instructions.push_back(instruction);
    return fast_.size() - 1;
  }

  void add_to_sum(Id value) {
    const Type type = fast_[value].type;
    Id& sum = sums_[index_of(type.dtype)];
    sum = sum == kNone
              ? value
              : append({.opcode = Opcode::add, .type = type, .operands = {sum, value, kNone}, .source = "NaN test"});
  }

  void test_sums() {
    for (Id& sum : sums_) {
      if (sum == kNone) continue;
      const Id is_nan = append({Opcode::not_equal, boolean, {sum, sum, kNone}});
      append({.opcode = Opcode::check, .operands = {is_nan, zero_, zero_}, .immediate = std::ssize(fast_.failures)});
      fast_.failures.push_back({Status::inexact, "start again, and keep each zero cotangent zero", nullptr});
      sum = kNone;
    }
  }

  const Function& exact_;
  Function fast_;
  Id zero_ = kNone;
  /// By type: the sum of the values that have not been tested yet.
  std::array<Id, kComputeTypeCount> sums_;
};

}  // namespace

bool gains_by_relaxing(const Function& function) {
  const std::int64_t chain_operations =
      std::ranges::count_if(function.instructions, is_chain_rule, &Instruction::opcode);
  if (chain_operations < kMinChainOperations || !function.calls.empty()) return false;
  const std::vector<bool> tested = values_to_test(function);
  return chain_operations >= std::count(tested.begin(), tested.end(), true);
}

Function relaxed(Function function) { return Relaxer(std::make_shared<const Function>(std::move(function))).run(); }

}  // namespace spool::detail::ir
