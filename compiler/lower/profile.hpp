// What runs scalar code, which decides how much of a graph should become scalar code.
#pragma once

#include "kernel/builder.hpp"
#include "schedule/schedule.hpp"

namespace spool::detail {

struct ScalarProfile {
  ir::Target target;
  UnrollLimits unroll;
  /// The most elements in any other value that is kept in registers, such as the state of a loop.
  std::int64_t max_elements;
  /// How many iterations of a node's loops are unrolled to judge it. A node that has more is not small.
  std::int64_t max_iterations;
  /// How many instructions it runs in the time of one of the interpreter's.
  int speed;
  /// Whether a loop over rows runs as vector code.
  bool has_lanes;
  /// Whether the chain rule's test for zero costs enough to be worth avoiding: see passes/relax.hpp.
  bool relaxes;
};

inline constexpr ScalarProfile kInterpreted{.target = {.widens = true, .in_process = true},
                                            .unroll = {.plain = 4, .seeded = 32, .moved = 1024},
                                            .max_elements = 16,
                                            .max_iterations = 128,
                                            .speed = 1,
                                            .has_lanes = false,
                                            .relaxes = false};

inline constexpr ScalarProfile kNative{.target = {.widens = true, .in_process = true},
                                       .unroll = {.plain = 16, .seeded = 256, .moved = 4096},
                                       .max_elements = 64,
                                       .max_iterations = 512,
                                       .speed = 4,
                                       .has_lanes = true,
                                       .relaxes = true};

/// Code size matters here, so only derivatives with seeds are unrolled far.
inline constexpr ScalarProfile kExportedC{.target = {},
                                          .unroll = {.plain = 4, .seeded = 256, .moved = 4096},
                                          .max_elements = 16,
                                          .max_iterations = 0,
                                          .speed = 4,
                                          .has_lanes = false,
                                          .relaxes = true};

}  // namespace spool::detail
