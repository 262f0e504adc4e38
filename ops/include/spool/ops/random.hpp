// Random numbers with explicit state.
//
// A key is an int64 scalar: any seed, or one from split_key(). The same key always gives the same numbers, at any
// thread count, so use each key once.
#pragma once

#include <spool/ops/movement.hpp>

SPOOL_API_BEGIN
namespace spool {

/// A vector of `count` independent keys.
Var split_key(const Operand& key, std::int64_t count = 2);
/// The key itself, except under vmap(): there each example gets a key of its own, split from one that they share.
Var example_key(const Operand& key);
/// Uniform on [0, 1).
Var random_uniform(const Operand& key, const Sizes& shape, DType dtype = float32);
/// Normal, with mean 0 and variance 1.
Var random_normal(const Operand& key, const Sizes& shape, DType dtype = float32);
/// Zeroes each element with probability `rate`, and scales the others by 1 / (1 - rate).
Var dropout(const Operand& x, const Operand& key, double rate);

}  // namespace spool
SPOOL_API_END
