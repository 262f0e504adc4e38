// A little of everything that a host might ask of spool.
#pragma once

#include "serialization/scratch.hpp"

namespace spool::testing {

/// Gives all its results and error messages as text, which is the same on every run. It prints and asserts nothing.
std::string workout(const Scratch& folder);

}  // namespace spool::testing
