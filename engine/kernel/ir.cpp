#include "kernel/ir.hpp"

#include <algorithm>

namespace spool::detail::ir {

bool Function::may_fail() const {
  if (exact) return exact->may_fail();
  return !failures.empty() || std::ranges::any_of(calls, [](const CallSite& site) { return site.callee->may_fail(); });
}

void reorder(Function& function, const std::vector<Id>& order) {
  std::vector<Id> new_id(function.size(), kNone);
  std::vector<bool> used(function.buffers.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    new_id[order[i]] = static_cast<Id>(i);
    for_each_address(function, function[order[i]], [&](const Address& address) { used[address.buffer] = true; });
  }

  Function result{
      .name = std::move(function.name), .summary = std::move(function.summary), .exact = std::move(function.exact)};
  std::vector<BufferId> new_buffer(used.size());
  for (std::size_t b = 0; b < used.size(); ++b) {
    new_buffer[b] = static_cast<BufferId>(result.buffers.size());
    if (used[b]) result.buffers.push_back(std::move(function.buffers[b]));
  }

  result.instructions.reserve(order.size());
  for (const Id id : order) {
    Instruction& instruction = result.instructions.emplace_back(function[id]);
    const auto move_entry = [&](auto& from, auto& to) {
      to.push_back(std::move(from[instruction.immediate]));
      instruction.immediate = std::ssize(to) - 1;
    };
    if (instruction.opcode == Opcode::check) move_entry(function.failures, result.failures);
    if (instruction.opcode == Opcode::call) move_entry(function.calls, result.calls);
    if (instruction.opcode == Opcode::note) move_entry(function.notes, result.notes);
    for_each_operand(result, instruction, [&](Id& operand) { operand = new_id[operand]; });
    for_each_address(result, instruction, [&](Address& address) { address.buffer = new_buffer[address.buffer]; });
  }
  function = std::move(result);
}

}  // namespace spool::detail::ir
