// A parsed command line, and the numbers and lists in its values.
//
// Numbers are read here and not by CLI11, whose conversions take 010 as octal and follow the locale.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <spool/saving.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spool::cli {

/// Wrong usage, as opposed to bad input.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string_view name;
  /// What the help calls its value. Empty for a switch.
  std::string_view value;
  std::string_view help;
};

class CommandLine {
 public:
  using Values = std::map<std::string_view, std::vector<std::string>>;

  /// `given` has the values of each option that appears, by its name.
  CommandLine(Values given, std::vector<std::string> operands)
      : given_(std::move(given)), operands_(std::move(operands)) {}

  bool has(const Option& option) const { return given_.contains(option.name); }
  /// The value of an option that may be given once, or an empty string if it is absent.
  std::string value(const Option& option) const;
  /// The same as a path.
  std::filesystem::path path(const Option& option) const { return utf8_path(value(option)); }
  /// The values of an option that may be repeated.
  std::vector<std::string> values(const Option& option) const;
  /// The same, split at commas.
  std::vector<std::string> items(const Option& option) const;
  /// The values of a repeated option of the form NAME=A,B.
  std::map<std::string, std::vector<std::string>> named_lists(const Option& option) const;
  const std::vector<std::string>& operands() const { return operands_; }
  /// The first operand, which names a graph. There must be one.
  std::filesystem::path graph_path() const { return utf8_path(operands_.at(0)); }

 private:
  Values given_;
  std::vector<std::string> operands_;
};

/// A whole number in [min_value, max_value]. `what` names it in the UsageError.
std::int64_t parse_count(std::string_view word, std::string_view what, std::int64_t min_value, std::int64_t max_value);

/// The number that is all of `word`. It may be infinite, but not NaN.
std::optional<double> as_number(std::string_view word);

/// The pieces between separators, empty ones included.
std::vector<std::string> split_at(char separator, const std::string& word);

/// The file that a word names for reading: "-" is standard input.
std::filesystem::path input_path(const std::filesystem::path& word);

/// Splits NAME=VALUE. `form` shows what was expected, for the UsageError.
std::pair<std::string, std::string> split_assignment(const std::string& word, std::string_view form);

}  // namespace spool::cli
