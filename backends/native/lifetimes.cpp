#include "native/lifetimes.hpp"

#include <numeric>
#include <utility>

#include "tensor/elements.hpp"

namespace spool::detail::native {
namespace {

using ir::Id;
using ir::Opcode;

// Of two products the later is fused, since its factors are the likelier to be in registers.
std::vector<bool> find_fused_products(const ir::Function& function, const ir::Scopes& scopes) {
  std::vector<Id> use_count(function.size());
  for (const ir::Instruction& instruction : function.instructions)
    for_each_operand(function, instruction, [&](Id operand) { ++use_count[operand]; });
  std::vector<bool> fused(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& sum = function[id];
    if ((sum.opcode != Opcode::add && sum.opcode != Opcode::subtract) || !is_float(sum.type.dtype)) continue;
    const auto [earlier, later] = std::minmax(sum.operands[0], sum.operands[1]);
    for (const Id term : {later, earlier}) {
      fused[term] =
          function[term].opcode == Opcode::multiply && use_count[term] == 1 && scopes.parent(term) == scopes.parent(id);
      if (fused[term]) break;
    }
  }
  return fused;
}

}  // namespace

Lifetimes::Lifetimes(const ir::Function& function, const ir::Scopes& scopes)
    : fused_(find_fused_products(function, scopes)),
      first_use_(function.size() + 1),
      last_use_(function.size()),
      first_dying_(function.size(), ir::kNone),
      next_dying_(function.size()) {
  const auto for_each_read = [&](const auto& visit) {
    for (Id id = 0; id < function.size(); ++id) {
      if (fused_[id]) continue;
      for_each_operand(function, function[id], [&](Id operand) {
        if (!fused_[operand]) return visit(operand, id);
        visit(function[operand].operands[0], id);
        visit(function[operand].operands[1], id);
      });
    }
  };
  for_each_read([&](Id value, Id) { ++first_use_[value + 1]; });
  std::partial_sum(first_use_.begin(), first_use_.end(), first_use_.begin());
  uses_.resize(first_use_.back());

  for (Id id = 0; id < function.size(); ++id) last_use_[id] = function[id].opcode == Opcode::for_ ? scopes.end(id) : id;
  std::vector<Id> next = first_use_;
  for_each_read([&](Id value, Id user) {
    uses_[next[value]++] = user;
    last_use_[value] = std::max(last_use_[value], scopes.needed_until(value, user));
  });
  for (Id id = 0; id < function.size(); ++id) next_dying_[id] = std::exchange(first_dying_[last_use_[id]], id);
}

}  // namespace spool::detail::native
