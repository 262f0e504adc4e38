// Costly functions of independent arguments run several times faster as one vector loop.
#pragma once

#include "cpu/kernel_table.hpp"
#include "kernel/ir.hpp"

namespace spool::detail::vm {

/// The vector loop for a `math` instruction, if it is worth batching. Otherwise null.
Loop vector_loop(const ir::Instruction& instruction);

/// Moves calls of one function that are ready together next to each other. Gives, for each instruction in the new
/// order, the size of the batch that starts there, or 0.
std::vector<ir::Id> form_batches(ir::Function& function);

}  // namespace spool::detail::vm
