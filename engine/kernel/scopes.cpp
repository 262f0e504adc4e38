#include "kernel/scopes.hpp"

#include <algorithm>

#include "runtime/text.hpp"

namespace spool::detail::ir {

Scopes::Scopes(const Function& function)
    : function_(function), parents_(function.size()), ends_(function.size()), writes_(function.buffers.size() + 1) {
  Id open = kNone;
  for (Id id = 0; id < function.size(); ++id) {
    const Opcode opcode = function[id].opcode;
    parents_[id] = open;
    if (opcode == Opcode::else_ || opcode == Opcode::end) {
      if (open == kNone || (opcode == Opcode::else_ && function[open].opcode != Opcode::if_))
        fail("kernel IR: instruction {}, {}, has nothing to close", id, to_string(opcode));
      ends_[open] = id;
      open = function[open].opcode == Opcode::else_ ? parents_[parents_[open]] : parents_[open];
    }
    if (is_loop(opcode) || opcode == Opcode::if_ || opcode == Opcode::else_) open = id;
    if (opcode == Opcode::load) continue;
    for_each_address(function, function[id], [&](const Address& address) {
      if (address.buffer >= function.buffers.size()) fail("kernel IR: instruction {} has no buffer", id);
      (function.buffers[address.buffer].is_argument() ? writes_.back() : writes_[address.buffer]).push_back(id);
    });
  }
  if (open != kNone) fail("kernel IR: instruction {}, {}, has no end", open, to_string(function[open].opcode));
}

bool Scopes::is_in_scope(Id value, Id user) const {
  if (value >= user) return false;
  const Id region = function_[value].opcode == Opcode::for_ ? value : parents_[value];
  return function_[value].opcode == Opcode::constant || region == kNone || user < ends_[region];
}

Id Scopes::needed_until(Id value, Id user) const {
  // A `for` compares its counter with its bound again after each iteration.
  Id until = function_[user].opcode == Opcode::for_ ? ends_[user] : user;
  for (Id region = parents_[user]; region != kNone && region > value; region = parents_[region]) {
    if (is_loop(function_[region].opcode)) until = ends_[region];
  }
  return until;
}

bool Scopes::is_written_between(BufferId buffer, Id first, Id last) const {
  const std::vector<Id>& writes = function_.buffers[buffer].is_argument() ? writes_.back() : writes_[buffer];
  const auto next = std::ranges::upper_bound(writes, first);
  return next != writes.end() && *next < last;
}

}  // namespace spool::detail::ir
