// The spool program: picks a command, and turns its outcome into an exit status.
#include <fmt/format.h>

#include <algorithm>
#include <spool/names.hpp>

#include "command.hpp"
#include "console.hpp"
#include "limit_option.hpp"
#include "parser.hpp"

namespace spool::cli {
namespace {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2 };

bool asks_for_help(const std::string& word) { return word == "--help" || word == "-h"; }

std::string overview(const std::vector<Command>& commands) {
  std::string help =
      "Runs, differentiates and inspects spool graphs and ONNX models.\n\nUsage: spool COMMAND "
      "[OPTIONS]\n\nCommands:\n";
  for (const Command& command : commands) help += fmt::format("  {:<10}{}\n", command.name, command.help);
  return help +
         "\nOptions:\n"
         "  --help     Print this, or after a command, its options\n"
         "  --version  Print the version\n"
         "\nExit status: 0 done, 1 bad input or failure, 2 wrong usage.\n";
}

const Command& find_command(const std::string& name, const std::vector<Command>& commands) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  throw UsageError(fmt::format("unknown command \"{}\"{}", name, did_you_mean(name, names)));
}

std::vector<Command> all_commands() {
  std::vector<Command> commands{run_command(),    grad_command(),     train_command(), fit_command(), import_command(),
                                export_command(), quantize_command(), bench_command(), show_command()};
  for (Command& reads_files : commands) reads_files.options.push_back(kLimit);
  commands.push_back(ops_command());
  return commands;
}

void dispatch(const std::vector<std::string>& words) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) throw UsageError("no command is given");
  if (words[0] == "--version") return print("spool " SPOOL_VERSION "\n");
  if (asks_for_help(words[0]) || words[0] == "help") {
    return print(words.size() == 1 ? overview(commands) : help_for(find_command(words[1], commands)));
  }
  const Command& command = find_command(words[0], commands);
  if (std::any_of(words.begin(), words.end(), asks_for_help)) return print(help_for(command));
  const CommandLine line = parse(command, std::vector<std::string>(words.begin() + 1, words.end()));
  apply_limits(line);
  command.run(line);
}

}  // namespace
}  // namespace spool::cli

int main(int argc, char** argv) {
  using namespace spool::cli;
  const Console console;
  try {
    dispatch(std::vector<std::string>(argv + 1, argv + argc));
    return kDone;
  } catch (const OutputClosed&) {
    return kDone;
  } catch (const UsageError& error) {
    report(error.what());
    report("see spool --help, or spool COMMAND --help");
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    report("out of memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return kFailed;
}
