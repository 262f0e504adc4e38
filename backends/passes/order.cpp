#include "passes/order.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "passes/batches.hpp"

namespace spool::detail::ir {
namespace {

// Instructions move only within a run that no control flow interrupts. Effects, and the loads that depend on them, are
// pinned: they keep their order, and the other instructions are placed between them on demand.
class Orderer {
 public:
  Orderer(const Function& function, const OrderOptions& options)
      : function_(function), options_(options), facts_(function.size()) {
    order_.reserve(function.size());
  }

  std::vector<Id> run() && {
    Id begin = 0;
    for (Id id = 0; id < function_.size(); ++id) {
      if (!is_control(function_[id].opcode)) continue;
      place_run(std::exchange(begin, id + 1), id);
      place(id);
    }
    place_run(begin, function_.size());
    return std::move(order_);
  }

 private:
  struct Facts {
    /// Along the longest path to it within its run: the instructions, and the calls that have a vector loop.
    Id depth = 0, level = 0;
    /// The last pinned instruction that it depends on within its run.
    Id last_pinned = kNone;
    bool has_vector_loop = false;
    bool placed = false;
    /// Whether its batch is on the stack.
    bool gathered = false;
  };

  /// Calls with equal keys cannot depend on each other.
  using BatchKey = std::pair<std::uintptr_t, Id>;

  BatchKey key_of(Id call) const {
    return {reinterpret_cast<std::uintptr_t>(vector_loop(function_[call])), facts_[call].level};
  }

  bool is_pinned(Id id) const {
    const Instruction& instruction = function_[id];
    if (instruction.opcode != Opcode::load) return has_effect(instruction.opcode);
    const Buffer::Kind kind = function_.buffers[instruction.address.buffer].kind;
    const Id index = instruction.address.index;
    // Any other index may be safe only after a check.
    const bool is_in_range = index == kNone || function_[index].opcode == Opcode::for_;
    return !is_in_range || kind == Buffer::Kind::local || kind == Buffer::Kind::output;
  }

  void analyse(Id id, Id begin) {
    Facts& own = facts_[id];
    for_each_operand(function_, function_[id], [&](Id operand) {
      if (operand < begin) return;
      const Facts& used = facts_[operand];
      own.depth = std::max(own.depth, used.depth + 1);
      own.level = std::max(own.level, used.level);
      if (used.last_pinned != kNone && (own.last_pinned == kNone || used.last_pinned > own.last_pinned))
        own.last_pinned = used.last_pinned;
    });
    if (is_pinned(id)) own.last_pinned = id;
    own.has_vector_loop = options_.batches_calls && vector_loop(function_[id]);
    if (!own.has_vector_loop) return;
    ++own.level;
    waiting_[key_of(id)].emplace(own.last_pinned == kNone ? 0 : own.last_pinned + 1, id);
  }

  // From here on, the only effects in the run are stores to distinct elements of outputs, whose order is free.
  Id start_of_final_stores(Id begin, Id end) const {
    std::set<std::pair<BufferId, std::int64_t>> written;
    const auto is_free = [&](const Instruction& instruction) {
      const Address& address = instruction.address;
      return instruction.opcode == Opcode::store && address.index == kNone && !options_.arguments_overlap &&
             function_.buffers[address.buffer].is_argument() && written.emplace(address.buffer, address.offset).second;
    };
    while (end > begin && (!is_pinned(end - 1) || is_free(function_[end - 1]))) --end;
    return end;
  }

  void place_run(Id begin, Id end) {
    waiting_.clear();
    for (Id id = begin; id < end; ++id) analyse(id, begin);
    Id next_load = begin;
    const Id tail = start_of_final_stores(begin, end);
    for (pinned_until_ = begin; pinned_until_ < tail; ++pinned_until_) {
      const Id id = pinned_until_;
      if (!is_pinned(id)) continue;
      const bool may_overwrite_input = options_.arguments_overlap && function_[id].opcode == Opcode::store &&
                                       function_.buffers[function_[id].address.buffer].is_argument();
      if (may_overwrite_input) {
        place_with_operands(function_[id].operands[0]);
        for (; next_load < id; ++next_load) {
          if (function_[next_load].opcode == Opcode::load) place_with_operands(next_load);
        }
      }
      place_with_operands(id);
    }
    // The shallow results go first, so that each is stored while its parts are still in registers.
    std::vector<Id> stores;
    for (; pinned_until_ < end; ++pinned_until_) {
      if (is_pinned(pinned_until_)) stores.push_back(pinned_until_);
    }
    std::ranges::stable_sort(stores, {}, [&](Id id) { return facts_[id].depth; });
    for (const Id id : stores) place_with_operands(id);
    // What is left is used only after the run.
    for (Id id = begin; id < end; ++id) place_with_operands(id);
  }

  // A chain of operations may be far longer than the call stack is deep.
  void place_with_operands(Id root) {
    stack_.assign(1, root);
    while (!stack_.empty()) {
      const Id id = stack_.back();
      if (facts_[id].placed) {
        stack_.pop_back();
      } else if (facts_[id].has_vector_loop && !facts_[id].gathered) {
        push_batch(id);
      } else if (const Id operand = deepest_unplaced_operand(id); operand != kNone) {
        stack_.push_back(operand);
      } else {
        place(id);
      }
    }
  }

  // The arguments go on top, so that all of them are placed before the first call is.
  void push_batch(Id call) {
    auto& waiting = waiting_[key_of(call)];
    const auto ready_end = waiting.upper_bound(pinned_until_);
    const std::size_t first = stack_.size();
    for (auto member = waiting.begin(); member != ready_end; member = waiting.erase(member)) {
      facts_[member->second].gathered = true;
      stack_.push_back(member->second);
    }
    std::reverse(stack_.begin() + static_cast<std::ptrdiff_t>(first), stack_.end());
    for (std::size_t i = first, end = stack_.size(); i < end; ++i) stack_.push_back(function_[stack_[i]].operands[0]);
  }

  // The deeper operand goes first, since the other's value would have to wait for it.
  Id deepest_unplaced_operand(Id id) const {
    Id deepest = kNone;
    for_each_operand(function_, function_[id], [&](Id operand) {
      if (!facts_[operand].placed && (deepest == kNone || facts_[operand].depth > facts_[deepest].depth))
        deepest = operand;
    });
    return deepest;
  }

  void place(Id id) {
    facts_[id].placed = true;
    order_.push_back(id);
  }

  const Function& function_;
  OrderOptions options_;
  std::vector<Facts> facts_;
  std::vector<Id> order_, stack_;
  /// Every pinned instruction before this one has been placed.
  Id pinned_until_ = 0;
  /// The calls that are in no batch yet, by the value of `pinned_until_` from which they can be.
  std::map<BatchKey, std::multimap<Id, Id>> waiting_;
};

}  // namespace

void order_depth_first(Function& function, const OrderOptions& options) {
  reorder(function, Orderer(function, options).run());
}

}  // namespace spool::detail::ir
