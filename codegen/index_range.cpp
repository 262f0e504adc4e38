#include "index_range.hpp"

#include <algorithm>

#include "runtime/text.hpp"

namespace spool::detail::c99 {
namespace {

// Checked before it takes part in any further arithmetic, so that cannot overflow.
struct Interval {
  Interval(std::initializer_list<std::int64_t> values = {0}) : low(std::min(values)), high(std::max(values)) {
    check_countable(high);
    check_countable(-std::max(low, -INT64_MAX));
  }

  friend Interval operator+(Interval a, Interval b) { return {a.low + b.low, a.high + b.high}; }
  friend Interval operator-(Interval a, Interval b) { return {a.low - b.high, a.high - b.low}; }
  friend Interval operator*(Interval a, Interval b) {
    return {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  }

  std::int64_t low, high;
};

}  // namespace

std::int64_t check_countable(std::int64_t count) {
  if (count > INT32_MAX) fail("cannot export as C: {} is too many elements or steps for its 32-bit indices", count);
  return count;
}

void check_index_range(const ir::Function& function) {
  std::vector<Interval> ranges(function.size());
  for (ir::Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    for_each_address(function, instruction, [&](const ir::Address& address) {
      if (address.index != ir::kNone) ranges[address.index] * Interval{address.stride} + Interval{address.offset};
    });
    if (!instruction.type.is_index) continue;
    const auto [a, b, unused] = instruction.operands;
    switch (instruction.opcode) {
      case ir::Opcode::constant: ranges[id] = {instruction.immediate}; break;
      case ir::Opcode::for_: ranges[id] = {ranges[a].low, ranges[b].high - 1}; break;
      case ir::Opcode::add: ranges[id] = ranges[a] + ranges[b]; break;
      case ir::Opcode::subtract: ranges[id] = ranges[a] - ranges[b]; break;
      case ir::Opcode::multiply: ranges[id] = ranges[a] * ranges[b]; break;
      default: break;
    }
  }
}

}  // namespace spool::detail::c99
