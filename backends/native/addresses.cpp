#include "native/addresses.hpp"

#include <algorithm>

#include "tensor/elements.hpp"

namespace spool::detail::native {
namespace {

// A larger offset goes into the pointer. This leaves room in 32 bits for the further lanes of a gather.
constexpr std::int64_t kMaxOffset = std::int64_t{1} << 30;

}  // namespace

Addresses::Addresses(const ir::Function& function, Allocator& allocator, Emitter& emitter)
    : function_(function), allocator_(allocator), emitter_(emitter), pointers_(emitter.traits().pointer_registers) {
  for (const ir::Buffer& buffer : function.buffers) {
    const bool is_local = buffer.kind == ir::Buffer::Kind::local;
    starts_.push_back(is_local ? allocator.claim(buffer.size * size_of(buffer.type.dtype)).offset : 0);
  }
}

std::int64_t Addresses::step(const ir::Address& address) const {
  const auto width = static_cast<std::int64_t>(size_of(function_.buffers[address.buffer].type.dtype));
  return address.index == ir::kNone ? 0 : address.stride * width;
}

Memory Addresses::locate(const ir::Address& address) {
  const ir::Buffer& buffer = function_.buffers[address.buffer];
  const std::int64_t offset =
      starts_[address.buffer] + address.offset * static_cast<std::int64_t>(size_of(buffer.type.dtype));
  if (buffer.kind == ir::Buffer::Kind::local && address.index == ir::kNone) return {Gpr::frame, offset};

  const Pointer wanted{address.buffer, address.index, step(address), std::abs(offset) > kMaxOffset ? offset : 0};
  const auto holds_it = [&](const Cached& cached) { return cached.last_used != 0 && cached.pointer == wanted; };
  auto cached = std::ranges::find_if(pointers_, holds_it);
  const bool is_new = cached == pointers_.end();
  if (is_new) cached = std::ranges::min_element(pointers_, {}, &Cached::last_used);
  const auto gpr = static_cast<Gpr>(static_cast<int>(Gpr::first_pointer) + (cached - pointers_.begin()));
  if (is_new) compute(wanted, gpr);
  *cached = {wanted, ++clock_};
  return {gpr, offset - wanted.offset};
}

void Addresses::compute(const Pointer& pointer, Gpr to) {
  const ir::Buffer& buffer = function_.buffers[pointer.buffer];
  const auto load_start = [&](Gpr into) {
    if (buffer.kind == ir::Buffer::Kind::local) return emitter_.load_address(into, {Gpr::frame, 0});
    if (buffer.kind == ir::Buffer::Kind::constant)
      return emitter_.set_integer(into, reinterpret_cast<std::intptr_t>(buffer.data.get()));
    const Gpr table = buffer.kind == ir::Buffer::Kind::input ? Gpr::inputs : Gpr::outputs;
    emitter_.load_integer(int64, into, {table, static_cast<std::int64_t>(buffer.position * sizeof(void*))});
  };
  if (pointer.index == ir::kNone) {
    load_start(to);
  } else {
    emitter_.load_integer(int64, to, allocator_.in_memory(pointer.index));
    emitter_.set_integer(Gpr::second, pointer.step);
    emitter_.combine_integers(ir::Opcode::multiply, to, Gpr::second);
    load_start(Gpr::second);
    emitter_.combine_integers(ir::Opcode::add, to, Gpr::second);
  }
  if (pointer.offset == 0) return;
  emitter_.set_integer(Gpr::second, pointer.offset);
  emitter_.combine_integers(ir::Opcode::add, to, Gpr::second);
}

}  // namespace spool::detail::native
