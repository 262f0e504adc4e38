#include "native/loop_forms.hpp"

#include <map>
#include <set>
#include <utility>

#include "tensor/elements.hpp"

namespace spool::detail::native {
namespace {

using ir::Id;
using ir::Opcode;

// The lanes of one gather must be within reach of one pointer.
constexpr std::int64_t kMaxLaneStride = std::int64_t{1} << 20;

bool is_integer(ir::Type type) { return !is_float(type.dtype) && type != boolean; }

bool is_lane_access(const ir::Function& function, const ir::Instruction& access, Id loop) {
  const ir::Address& address = access.address;
  if (function.buffers[address.buffer].kind == ir::Buffer::Kind::local) return false;
  if (address.index == ir::kNone) return access.opcode == Opcode::load;
  return address.index == loop && !is_integer(access.type) && std::abs(address.stride) <= kMaxLaneStride;
}

// Integers have no lanes, so they may serve only for the loop's bounds and for a fault's numbers.
bool works_on_lanes(const ir::Function& function, const ir::Instruction& instruction, Id loop) {
  const auto is_constant = [&](int i) { return function[instruction.operands[i]].opcode == Opcode::constant; };
  switch (instruction.opcode) {
    case Opcode::constant:
    case Opcode::end: return true;
    case Opcode::for_: return static_cast<ir::LoopKind>(instruction.immediate) == ir::LoopKind::parallel;
    case Opcode::load:
    case Opcode::store: return is_lane_access(function, instruction, loop);
    case Opcode::check: return is_constant(1) && is_constant(2);
    default: break;
  }
  if (has_effect(instruction.opcode)) return false;
  const ir::Type from = function[instruction.operands[0]].type;
  if (is_integer(instruction.type)) return loop == ir::kNone && is_integer(from);
  return is_comparison(instruction.opcode) ? is_float(from.dtype) : !is_integer(from);
}

}  // namespace

std::optional<DType> vector_type(const ir::Function& function) {
  std::optional<DType> type;
  Id loop = ir::kNone;
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    if (!works_on_lanes(function, instruction, loop)) return std::nullopt;
    if (instruction.opcode == Opcode::for_ && std::exchange(loop, id) != ir::kNone) return std::nullopt;
    if (!is_float(instruction.type.dtype)) continue;
    if (type.value_or(instruction.type.dtype) != instruction.type.dtype) return std::nullopt;
    type = instruction.type.dtype;
  }
  return loop == ir::kNone ? std::nullopt : type;
}

bool needs_call(const ir::Function& function, const ir::Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::math: return instruction.function->name != "sqrt" && instruction.function->name != "floor";
    case Opcode::divide:
    case Opcode::remainder:
    case Opcode::shift_right: return is_integer(instruction.type);
    case Opcode::cast: return is_integer(instruction.type) && is_float(function[instruction.operands[0]].type.dtype);
    default: return false;
  }
}

std::vector<ir::Address> loop_state(const ir::Function& function, const ir::Scopes& scopes, Id loop) {
  struct Accesses {
    bool read = false, written = false;
  };
  std::map<std::pair<ir::BufferId, std::int64_t>, Accesses> elements;
  std::set<ir::BufferId> indexed;
  for (Id id = loop + 1; id < scopes.end(loop); ++id) {
    const ir::Instruction& instruction = function[id];
    if (is_loop(instruction.opcode) || needs_call(function, instruction)) return {};
    if (instruction.opcode != Opcode::load && instruction.opcode != Opcode::store) continue;
    const ir::Address& address = instruction.address;
    if (function.buffers[address.buffer].kind != ir::Buffer::Kind::local || !is_float(instruction.type.dtype)) continue;
    if (address.index != ir::kNone) indexed.insert(address.buffer);
    Accesses& accesses = elements[{address.buffer, address.offset}];
    (instruction.opcode == Opcode::load ? accesses.read : accesses.written) = true;
  }
  std::vector<ir::Address> state;
  for (const auto& [element, accesses] : elements) {
    if (accesses.read && accesses.written && !indexed.contains(element.first))
      state.push_back({.buffer = element.first, .offset = element.second});
  }
  return state;
}

}  // namespace spool::detail::native
