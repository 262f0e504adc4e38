#include "arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace spool::cli {
namespace {

const Option& find_option(std::string_view name, std::span<const Option> options) {
  std::vector<std::string> names;
  for (const Option& option : options) {
    if (option.name == name) return option;
    names.emplace_back(option.name);
  }
  throw UsageError(fmt::format("unknown option {}{}", name, did_you_mean(name, names)));
}

void append_items(const Option& option, const std::string& list, std::vector<std::string>& items) {
  for (const std::string& item : split_at(',', list)) {
    items.push_back(item);
    if (item.empty()) throw UsageError(fmt::format("{} {} has an empty item", option.name, list));
  }
}

}  // namespace

CommandLine::CommandLine(std::span<const std::string> words, std::span<const Option> options) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      operands_.insert(operands_.end(), word + 1, words.end());
      break;
    }
    if (!word->starts_with('-') || *word == "-") {
      operands_.push_back(*word);
      continue;
    }
    const std::size_t equals = word->find('=');
    const Option& option = find_option(word->substr(0, equals), options);
    std::vector<std::string>& values = given_[option.name];
    if (option.value.empty()) {
      if (equals != std::string::npos) throw UsageError(fmt::format("{} takes no value", option.name));
      continue;
    }
    const bool follows = word + 1 != words.end() && !word[1].starts_with("--");
    values.push_back(equals != std::string::npos ? word->substr(equals + 1) : follows ? *++word : "");
    if (values.back().empty()) throw UsageError(fmt::format("{0} needs a value: {0} {1}", option.name, option.value));
  }
}

std::string CommandLine::value(const Option& option) const {
  const std::vector<std::string> all = values(option);
  if (all.size() > 1) throw UsageError(fmt::format("{} is given twice", option.name));
  return all.empty() ? "" : all[0];
}

std::vector<std::string> CommandLine::values(const Option& option) const {
  return has(option) ? given_.at(option.name) : std::vector<std::string>();
}

std::vector<std::string> CommandLine::items(const Option& option) const {
  std::vector<std::string> items;
  for (const std::string& list : values(option)) append_items(option, list, items);
  return items;
}

std::map<std::string, std::vector<std::string>> CommandLine::named_lists(const Option& option) const {
  std::map<std::string, std::vector<std::string>> lists;
  for (const std::string& word : values(option)) {
    const auto [name, list] = split_assignment(word, fmt::format("{} {}", option.name, option.value));
    if (lists.contains(name)) throw UsageError(fmt::format("{} gives \"{}\" twice", option.name, name));
    append_items(option, list, lists[name]);
  }
  return lists;
}

void CommandLine::exclude(const Option& option, const Option& other) const {
  if (has(option) && has(other)) throw UsageError(fmt::format("{} does not go with {}", other.name, option.name));
}

void CommandLine::require(const Option& option, const Option& needed) const {
  if (has(option) && !has(needed)) throw UsageError(fmt::format("{} needs {}", option.name, needed.name));
}

std::int64_t parse_count(std::string_view word, std::string_view what, std::int64_t least, std::int64_t most) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), count);
  if (error != std::errc() || end != word.data() + word.size() || count < least || count > most) {
    throw UsageError(fmt::format("{} must be a whole number from {} to {}, but is \"{}\"", what, least, most, word));
  }
  return count;
}

std::optional<double> as_number(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size() || std::isnan(number)) return std::nullopt;
  return number;
}

std::vector<std::string> split_at(char separator, const std::string& word) {
  std::vector<std::string> parts;
  for (std::size_t begin = 0; begin <= word.size(); begin += parts.back().size() + 1) {
    parts.push_back(word.substr(begin, word.find(separator, begin) - begin));
  }
  return parts;
}

std::filesystem::path input_path(const std::filesystem::path& word) { return word == "-" ? "/dev/stdin" : word; }

std::pair<std::string, std::string> split_assignment(const std::string& word, std::string_view form) {
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == word.size()) {
    throw UsageError(fmt::format("expected {}, but got \"{}\"", form, word));
  }
  return {word.substr(0, equals), word.substr(equals + 1)};
}

}  // namespace spool::cli
