// What the generator may do with a loop: run its iterations side by side, or keep its state in registers.
#pragma once

#include <optional>

#include "kernel/scopes.hpp"

namespace spool::detail::native {

/// If the function is one parallel loop whose iterations can be the lanes of a vector, gives the one float type that it
/// computes with.
std::optional<DType> vector_type(const ir::Function& function);

/// Whether the generated code for an instruction calls a function.
bool needs_call(const ir::Function& function, const ir::Instruction& instruction);

/// The floats in local buffers that an innermost loop both reads and writes, and that no index could reach. A loop that
/// makes calls has none, since each call would lose the registers.
std::vector<ir::Address> loop_state(const ir::Function& function, const ir::Scopes& scopes, ir::Id loop);

}  // namespace spool::detail::native
