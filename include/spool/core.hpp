// Tensors, operators, tapes and transforms: all that a program needs to differentiate. It compiles faster than
// spool.hpp, which adds scalars, graphs, plans, files, solvers and training.
#pragma once

#include <spool/ops.hpp>
#include <spool/tape.hpp>
#include <spool/transforms.hpp>

/// Everything in the library. Whatever refuses its arguments throws Error.
namespace spool {}
