// Turns the IR's addresses into a register and an offset, and keeps recent pointers in their registers.
#pragma once

#include "native/allocator.hpp"

namespace spool::detail::native {

class Addresses {
 public:
  /// Gives each local buffer its part of the frame.
  Addresses(const ir::Function& function, Allocator& allocator, Emitter& emitter);

  /// It may overwrite Gpr::second. The result holds until the next call.
  Memory locate(const ir::Address& address);
  /// The bytes between the elements for successive values of the index.
  std::int64_t step(const ir::Address& address) const;

  /// For where paths join, and after a call.
  void forget_pointers() { pointers_.assign(pointers_.size(), {}); }

 private:
  /// The start of a buffer, moved by `index · step + offset` bytes.
  struct Pointer {
    ir::BufferId buffer = 0;
    ir::Id index = ir::kNone;
    std::int64_t step = 0, offset = 0;

    friend bool operator==(const Pointer&, const Pointer&) = default;
  };

  struct Cached {
    Pointer pointer;
    /// 0 if the register holds nothing.
    std::uint64_t last_used = 0;
  };

  void compute(const Pointer& pointer, Gpr to);

  const ir::Function& function_;
  Allocator& allocator_;
  Emitter& emitter_;
  /// By buffer: a local's offset in the frame, or 0.
  std::vector<std::int64_t> starts_;
  std::vector<Cached> pointers_;
  std::uint64_t clock_ = 0;
};

}  // namespace spool::detail::native
