#pragma once

#include <spool/function.hpp>

#include "op/call.hpp"

namespace spool::detail {

class Interpreter;

/// What example_key() gives under a batch. The columns of a Jacobian are one call of a function, and share a key.
enum class ExampleKeys { shared, distinct };

/// Applies `f` to a batch. The `mapped` inputs, of which there is at least one, have it as their first axis.
Vars map_over(const Function& f, std::span<const Var> inputs, std::span<const bool> mapped,
              ExampleKeys keys = ExampleKeys::shared);

/// Applies `f` to each of the directions along the first axis.
inline Vars map_directions(const Function& f, const Var& directions) {
  return map_over(f, {&directions, 1}, SmallVector<bool, 1>(1, true));
}

bool is_vmap(const Interpreter& interpreter);
/// A batch, with its examples along the first axis, as the vmap with this id shows it to its function.
Var as_example(std::uint64_t vmap, const Var& batch);

}  // namespace spool::detail
