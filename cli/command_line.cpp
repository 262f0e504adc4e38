#include "command_line.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace spool::cli {
namespace {

void append_items(const Option& option, const std::string& list, std::vector<std::string>& items) {
  for (const std::string& item : split_at(',', list)) {
    items.push_back(item);
    if (item.empty()) throw UsageError(fmt::format("{} {} has an empty item", option.name, list));
  }
}

}  // namespace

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

std::int64_t parse_count(std::string_view word, std::string_view what, std::int64_t min_value, std::int64_t max_value) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), count);
  if (error != std::errc() || end != word.data() + word.size() || count < min_value || count > max_value) {
    throw UsageError(
        fmt::format("{} must be a whole number from {} to {}, but is \"{}\"", what, min_value, max_value, word));
  }
  return count;
}

std::optional<double> as_number(std::string_view word) {
  // The program never leaves the "C" locale.
  const std::string terminated(word);
  char* end = nullptr;
  errno = 0;
  const double number = std::strtod(terminated.c_str(), &end);
  const bool is_out_of_range = errno == ERANGE && (number == 0 || std::isinf(number));
  if (word.empty() || *end != '\0' || is_out_of_range || std::isnan(number)) return std::nullopt;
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
