#include "native/allocator.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernel/evaluate.hpp"

namespace spool::detail::native {
namespace {

// A bitwise instruction reads this much of a constant, even in scalar code.
constexpr std::size_t kMinBitwiseBytes = 16;

std::uint64_t bits_in_a_lane(const ir::Instruction& constant) {
  if (constant.type == float32) return std::bit_cast<std::uint32_t>(ir::from_bits<float>(constant.immediate));
  return constant.type == boolean ? -constant.immediate : constant.immediate;
}

}  // namespace

Allocator::Allocator(const ir::Function& function, const Lifetimes& lifetimes, Emitter& emitter, Format lanes)
    : function_(function),
      lifetimes_(lifetimes),
      emitter_(emitter),
      traits_(emitter.traits()),
      lanes_(lanes),
      slot_bytes_(std::max<std::size_t>(lanes.bytes(), sizeof(double))),
      values_(function.size()),
      holders_(traits_.registers, ir::kNone) {
  claim(kFaultBytes);
  while (std::cmp_less(frame_bytes_, traits_.near_bytes)) near_slots_.push_back(claim(slot_bytes_));
  std::ranges::reverse(near_slots_);
}

Format Allocator::format(ir::Id value) const {
  const DType dtype = function_[value].type.dtype;
  if (is_float(dtype)) return {dtype, lanes_.lanes};
  return dtype == boolean && lanes_.lanes > 1 ? lanes_ : Format{float64};
}

// A slot is free only now, because the instruction may read it after a spill for its own result.
void Allocator::end() {
  lifetimes_.for_each_dying(now_, [&](ir::Id value) {
    const Place& place = values_[value];
    if (place.reg != kNoRegister) release(place.reg);
    if (place.has_slot) (place.home->offset < traits_.near_bytes ? near_slots_ : far_slots_).push_back(*place.home);
  });
}

ir::Id Allocator::next_use(ir::Id value, ir::Id from) {
  const std::span<const ir::Id> uses = lifetimes_.uses(value);
  ir::Id& past = values_[value].uses_past;
  while (past < uses.size() && uses[past] < now_) ++past;
  ir::Id next = past;
  while (next < uses.size() && uses[next] < from) ++next;
  return next < uses.size() ? uses[next] : ir::kNone;
}

// The fewer near slots are left, the more often a value must be used to get one.
bool Allocator::deserves_near_slot(ir::Id value) const {
  constexpr std::size_t kInstructionsPerFreeSlot = 8;
  const std::size_t accesses = 1 + lifetimes_.uses(value).size() - values_[value].uses_past;
  return !near_slots_.empty() &&
         lifetimes_.last_use(value) - now_ <= accesses * near_slots_.size() * kInstructionsPerFreeSlot;
}

Memory Allocator::home_of(ir::Id value) {
  Place& place = values_[value];
  if (place.home) return *place.home;
  if (function_[value].opcode == ir::Opcode::constant)
    return place.home.emplace(constant(format(value), bits_in_a_lane(function_[value])));
  std::vector<Memory>& slots = deserves_near_slot(value) ? near_slots_ : far_slots_;
  if (slots.empty()) slots.push_back(claim(slot_bytes_));
  place.has_slot = true;
  place.home = slots.back();
  slots.pop_back();
  return *place.home;
}

Operand Allocator::operand(ir::Id value) {
  return values_[value].reg != kNoRegister ? Operand(values_[value].reg) : Operand(home_of(value));
}

Register Allocator::in_register(ir::Id value) {
  if (values_[value].reg == kNoRegister) {
    const Register reg = vacate(now_);
    emitter_.load(format(value), reg, home_of(value));
    assign(value, reg);
  }
  return values_[value].reg;
}

Memory Allocator::in_memory(ir::Id value) {
  const Place& place = values_[value];
  if (!place.home && place.reg != kNoRegister) emitter_.store(format(value), home_of(value), place.reg);
  return home_of(value);
}

// An operand that the instruction cannot read from memory needs a load anyway, which may as well serve its later uses.
void Allocator::prefetch(std::initializer_list<ir::Id> values) {
  for (;;) {
    int in_memory = 0;
    ir::Id soonest = ir::kNone, soonest_use = ir::kNone;
    for (const ir::Id value : values) {
      if (values_[value].reg != kNoRegister) continue;
      ++in_memory;
      const ir::Id use = next_use(value, now_ + 1);
      if (use >= soonest_use) continue;
      soonest = value;
      soonest_use = use;
    }
    if (soonest == ir::kNone || (in_memory == 1 && traits_.has_memory_operands)) return;
    in_register(soonest);
  }
}

Register Allocator::define(ir::Id value, ir::Id preferred) {
  Register reg = kNoRegister;
  lifetimes_.for_each_dying(now_, [&](ir::Id dying) {
    if (values_[dying].reg != kNoRegister && (reg == kNoRegister || dying == preferred)) reg = values_[dying].reg;
  });
  reg == kNoRegister ? static_cast<void>(reg = vacate(now_ + 1)) : release(reg);
  assign(value, reg);
  return reg;
}

Memory Allocator::define_in_memory(ir::Id value) { return home_of(value); }

void Allocator::assign(ir::Id value, Register reg) {
  values_[value].reg = reg;
  holders_[reg] = value;
}

void Allocator::release(Register reg) { values_[std::exchange(holders_[reg], ir::kNone)].reg = kNoRegister; }

Register Allocator::vacate(ir::Id from) {
  if (const auto free = std::ranges::find(holders_, ir::kNone); free != holders_.end())
    return static_cast<Register>(free - holders_.begin());
  Register victim = 0;
  std::uint64_t furthest = 0;
  for (Register reg = 0; reg < std::ssize(holders_); ++reg) {
    // A value that has a copy in memory costs no store, so it counts as further away.
    const std::uint64_t distance = next_use(holders_[reg], from) - now_;
    const std::uint64_t weighted = values_[holders_[reg]].home ? 2 * distance : distance;
    if (weighted <= furthest) continue;
    furthest = weighted;
    victim = reg;
  }
  in_memory(holders_[victim]);
  release(victim);
  return victim;
}

void Allocator::spill_all() {
  for (const ir::Id value : holders_) {
    if (value != ir::kNone && lifetimes_.last_use(value) > now_) in_memory(value);
  }
}

void Allocator::forget_registers() {
  for (Register reg = 0; reg < std::ssize(holders_); ++reg) {
    if (holders_[reg] != ir::kNone) release(reg);
  }
}

Register Allocator::reserve(int count) {
  holders_.resize(traits_.registers - count, ir::kNone);
  return traits_.registers - count;
}

Memory Allocator::constant(Format format, std::uint64_t bits) {
  const auto [entry, added] = constants_.try_emplace({format.width(), bits}, Memory{Gpr::pool, std::ssize(pool_)});
  if (!added) return entry->second;
  pool_.resize(pool_.size() + slot_bytes_);
  // Both instruction sets are little-endian, so a narrow lane is the start of `bits`.
  for (std::size_t at = entry->second.offset; at < pool_.size(); at += format.width())
    std::memcpy(&pool_[at], &bits, format.width());
  return entry->second;
}

Memory Allocator::claim(std::size_t bytes) {
  const std::size_t start = frame_bytes_;
  frame_bytes_ += (bytes + slot_bytes_ - 1) / slot_bytes_ * slot_bytes_;
  return {Gpr::frame, static_cast<std::int64_t>(start)};
}

std::size_t Allocator::frame_bytes() const { return frame_bytes_; }

std::vector<std::byte> Allocator::take_pool() && {
  pool_.resize(pool_.size() + kMinBitwiseBytes);
  return std::move(pool_);
}

}  // namespace spool::detail::native
