#include "runtime/text.hpp"

#include <fmt/args.h>
#include <fmt/format.h>

#include <numeric>

namespace spool::detail {
namespace {

// Not std::tolower, which follows the host's locale.
char moved_letter(char c, char from, char to) {
  return c >= from && c < from + 26 ? static_cast<char>(c - from + to) : c;
}

bool same_letter(char a, char b) { return moved_letter(a, 'A', 'a') == moved_letter(b, 'A', 'a'); }

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (same_letter(letter, b[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string with_letters_moved(std::string name, char from, char to) {
  for (char& c : name) c = moved_letter(c, from, to);
  return name;
}

}  // namespace

std::string substitute(std::string_view pattern, std::initializer_list<TextArgument> arguments) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const TextArgument& argument : arguments) store.push_back(argument.converted());
  return fmt::vformat(pattern, store);
}

void throw_substituted(std::string_view pattern, std::initializer_list<TextArgument> arguments) {
  throw Error(substitute(pattern, arguments));
}

std::string shortest_text(double value) { return fmt::to_string(value); }

std::string upper_case(std::string name) { return with_letters_moved(std::move(name), 'a', 'A'); }
std::string lower_case(std::string name) { return with_letters_moved(std::move(name), 'A', 'a'); }

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string joined;
  for (const std::string& item : items) joined.append(&item == items.data() ? "" : separator).append(item);
  return joined;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr std::size_t kMaxNameLength = 200;
  if (name.size() > kMaxNameLength) return {};
  std::string best;
  std::size_t nearest = (name.size() + 1) / 3 + 2;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(name, candidate);
    if (distance >= nearest || distance >= candidate.size()) continue;
    nearest = distance;
    best = candidate;
  }
  return best.empty() ? "" : text(" (did you mean \"{}\"?)", best);
}

}  // namespace spool::detail
