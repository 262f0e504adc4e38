// --limit, which every command that reads files takes.
#pragma once

#include "command_line.hpp"

namespace spool::cli {

inline constexpr Option kLimit{"--limit", "NAME=N,...",
                               "Change what a file may ask for: nesting, rank, nodes or memory, as in memory=2G"};

void apply_limits(const CommandLine& line);

}  // namespace spool::cli
