// Machine code for one function of the kernel IR.
#pragma once

#include "native/emitter.hpp"

namespace spool::detail::native {

struct Generated {
  /// Of the Entry, in the emitter's code.
  std::size_t offset;
  /// The frame starts with the two numbers of a fault.
  std::size_t frame_bytes;
  std::vector<std::byte> pool;
};

/// As for native::Request.
Generated generate(const ir::Function& function, std::int64_t min_iterations, Emitter& emitter);

}  // namespace spool::detail::native
