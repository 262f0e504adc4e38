// No other file includes CLI11, which is slow to compile.
#include "parser.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <spool/names.hpp>

namespace spool::cli {
namespace {

using Arguments = std::vector<std::string>;

void declare(const Command& command, CLI::App& app) {
  // Operands are taken from the extras, because a positional option would split one like "[a,b]" into a list.
  app.allow_extras();
  for (const Option& option : command.options) {
    const std::string name(option.name);
    CLI::Option* declared =
        option.value.empty() ? app.add_flag(name) : app.add_option(name)->type_name(std::string(option.value));
    declared->description(std::string(option.help))->take_all();
  }
  const auto find = [&](const Option& option) { return app.get_option(std::string(option.name)); };
  for (const auto& [option, needed] : command.needs) find(option)->needs(find(needed));
  for (const auto& [option, other] : command.excludes) find(option)->excludes(find(other));
}

[[noreturn]] void fail_unknown_option(const Command& command, const std::string& argument) {
  std::vector<std::string> names;
  for (const Option& option : command.options) names.emplace_back(option.name);
  const std::string name = argument.substr(0, argument.find('='));
  throw UsageError(fmt::format("unknown option {}{}", name, did_you_mean(name, names)));
}

[[noreturn]] void fail_missing_value(const Option& option) {
  throw UsageError(fmt::format("{0} needs a value: {0} {1}", option.name, option.value));
}

Arguments operands_among(const Command& command, Arguments extras) {
  const auto end_of_options = std::find(extras.begin(), extras.end(), "--");
  for (auto extra = extras.begin(); extra != end_of_options; ++extra) {
    if (extra->starts_with('-') && *extra != "-") fail_unknown_option(command, *extra);
  }
  if (end_of_options != extras.end()) extras.erase(end_of_options);
  return extras;
}

// CLI11 takes whatever follows an option as its value. So `-o --quiet` would write a file named "--quiet", and with an
// empty $LOSS, `--loss=$LOSS graph.json` would swallow the graph.
Arguments checked_values(const Option& option, Arguments values, const Arguments& arguments) {
  const auto is_argument = [&](const std::string& text) {
    return std::find(arguments.begin(), arguments.end(), text) != arguments.end();
  };
  const std::string name(option.name);
  if (option.value.empty()) {
    const auto assigns = [&](const std::string& argument) { return argument.starts_with(name + '='); };
    if (std::any_of(arguments.begin(), arguments.end(), assigns)) throw UsageError(name + " takes no value");
    return {};
  }
  for (std::string& value : values) {
    if (value.empty() || is_argument(name + '=') || (value.starts_with("--") && is_argument(value)))
      fail_missing_value(option);
    // CLI11 keeps the equals sign of -o=FILE.
    if (value.starts_with('=') && is_argument(name + value)) value.erase(0, 1);
  }
  return values;
}

class HelpFormatter final : public CLI::Formatter {
 public:
  explicit HelpFormatter(const Command& command)
      : usage_(fmt::format("\nUsage: spool {} {} [OPTIONS]\n", command.name, command.operands)) {}

  std::string make_usage(const CLI::App*, std::string) const override { return usage_; }
  // The default also appends the constraints, which pushes most descriptions onto a line of their own.
  std::string make_option_opts(const CLI::Option* option) const override { return ' ' + option->get_type_name(); }

 private:
  std::string usage_;
};

}  // namespace

CommandLine parse(const Command& command, const Arguments& arguments) {
  CLI::App app;
  declare(command, app);
  try {
    app.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    // A misspelt option is the likelier cause, so it is reported first.
    operands_among(command, app.remaining());
    std::string_view last = arguments.back();
    if (last.ends_with('=')) last.remove_suffix(1);
    for (const Option& option : command.options) {
      if (!option.value.empty() && option.name == last) fail_missing_value(option);
    }
    throw UsageError(error.what());
  }
  Arguments operands = operands_among(command, app.remaining());
  CommandLine::Values given;
  for (const Option& option : command.options) {
    const CLI::Option& parsed = *app.get_option(std::string(option.name));
    if (parsed.count() > 0) given[option.name] = checked_values(option, parsed.results(), arguments);
  }
  return {std::move(given), std::move(operands)};
}

std::string help_for(const Command& command) {
  CLI::App app(fmt::format("{}.", command.help));
  app.formatter(std::make_shared<HelpFormatter>(command));
  declare(command, app);
  return app.help();
}

}  // namespace spool::cli
