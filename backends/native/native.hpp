// The fast back end: kernels as machine code, for x86-64 with AVX2 or AVX-512, and for AArch64.
#pragma once

#include <optional>
#include <span>

#include "kernel/ir.hpp"

namespace spool::detail::native {

/// Whether there is a generator for the instruction set in use, and the system lets this process run what it makes.
bool is_available();

struct Request {
  /// It has no calls.
  const ir::Function* function;
  /// If it is one parallel loop that always runs at least this often, several iterations may run as one vector. Then
  /// some may run twice, so no output may be the same memory as an input.
  std::int64_t min_iterations = 0;
};

/// The kernels share their pages, which go with the last of them. Gives nothing if the system refuses to run them.
std::optional<std::vector<Kernel>> compile(std::span<const Request> requests);

}  // namespace spool::detail::native
