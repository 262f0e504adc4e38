// Parses a command's options and prints its help, through CLI11.
#pragma once

#include "command.hpp"

namespace spool::cli {

/// Takes the arguments after the command's name. Options may come anywhere, as `--name value` or `--name=value`, and
/// after `--` every argument is an operand. Throws UsageError.
CommandLine parse(const Command& command, const std::vector<std::string>& arguments);

std::string help_for(const Command& command);

}  // namespace spool::cli
