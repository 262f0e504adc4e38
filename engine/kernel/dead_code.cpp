#include "kernel/dead_code.hpp"

#include <map>
#include <utility>

#include "kernel/scopes.hpp"

namespace spool::detail::ir {
namespace {

class Liveness {
 public:
  Liveness(const Function& function, const std::vector<Id>& overwritten)
      : function_(function), scopes_(function), live_(function.size()), exits_(function.size(), kNone) {
    std::vector<bool> dropped(function.size()), is_read(function.buffers.size());
    for (const Id id : overwritten) dropped[id] = true;
    for (const Instruction& instruction : function.instructions) {
      if (instruction.opcode != Opcode::store)
        for_each_address(function, instruction, [&](const Address& address) { is_read[address.buffer] = true; });
    }
    for (Id id = 0; id < function.size(); ++id) {
      const Instruction& instruction = function[id];
      const Opcode opcode = instruction.opcode;
      if (opcode == Opcode::break_unless) exits_[scopes_.parent(id)] = id;
      if (opcode == Opcode::check || opcode == Opcode::call || opcode == Opcode::note) mark(id);
      if (opcode != Opcode::store || dropped[id]) continue;
      const Address& address = instruction.address;
      if (function.buffers[address.buffer].is_argument()) {
        mark(id);
      } else if (is_read[address.buffer]) {
        unread_stores_.emplace(Element(address.buffer, address.index == kNone ? address.offset : kAnyElement), id);
      }
    }
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      mark_needs(id);
    }
  }

  std::vector<Id> live() const {
    std::vector<Id> ids;
    for (Id id = 0; id < function_.size(); ++id) {
      if (live_[id]) ids.push_back(id);
    }
    return ids;
  }

 private:
  using Element = std::pair<BufferId, std::int64_t>;
  static constexpr std::int64_t kAnyElement = -1;

  void mark(Id id) {
    if (id == kNone || live_[id]) return;
    live_[id] = true;
    pending_.push_back(id);
  }

  void mark_stores(const Element& first, const Element& last) {
    const auto end = unread_stores_.upper_bound(last);
    for (auto store = unread_stores_.lower_bound(first); store != end; store = unread_stores_.erase(store))
      mark(store->second);
  }

  void mark_needs(Id id) {
    const Instruction& instruction = function_[id];
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::constant) return;
    for_each_operand(function_, instruction, [&](Id operand) { mark(operand); });
    mark(scopes_.parent(id));
    mark(exits_[id]);
    if (is_loop(opcode) || opcode == Opcode::if_ || opcode == Opcode::else_) mark(scopes_.end(id));
    if (opcode == Opcode::store) return;
    for_each_address(function_, instruction, [&](const Address& address) {
      const Element anywhere(address.buffer, kAnyElement), own(address.buffer, address.offset);
      if (opcode == Opcode::call || address.index != kNone)
        return mark_stores(anywhere, {address.buffer, std::numeric_limits<std::int64_t>::max()});
      mark_stores(anywhere, anywhere);
      mark_stores(own, own);
    });
  }

  const Function& function_;
  Scopes scopes_;
  std::vector<bool> live_;
  std::vector<Id> pending_;
  /// For a `while`, its `break_unless`.
  std::vector<Id> exits_;
  /// The stores to locals that no live instruction is known to read yet.
  std::multimap<Element, Id> unread_stores_;
};

}  // namespace

void remove_dead_code(Function& function, const std::vector<Id>& overwritten) {
  reorder(function, Liveness(function, overwritten).live());
}

}  // namespace spool::detail::ir
