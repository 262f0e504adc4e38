#include "limit_option.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>
#include <spool/file_limits.hpp>
#include <spool/names.hpp>

namespace spool::cli {
namespace {

struct LimitName {
  std::string_view name;
  std::int64_t FileLimits::*limit;
  /// What K stands for.
  std::int64_t kilo;
};

constexpr LimitName kLimitNames[] = {{"nesting", &FileLimits::nesting, 1000},
                                     {"rank", &FileLimits::rank, 1000},
                                     {"nodes", &FileLimits::nodes, 1000},
                                     {"memory", &FileLimits::memory, 1024}};

const LimitName& find_limit(const std::string& name) {
  std::vector<std::string> names;
  for (const LimitName& known : kLimitNames) {
    if (known.name == name) return known;
    names.emplace_back(known.name);
  }
  throw UsageError(fmt::format("unknown limit \"{}\"{}; the limits are: {}", name, did_you_mean(name, names),
                               fmt::join(names, ", ")));
}

// What a suffix such as "G", "gb" or "GiB" multiplies by, or 0 if it is none of those.
std::int64_t multiplier(std::string suffix, std::int64_t kilo) {
  std::transform(suffix.begin(), suffix.end(), suffix.begin(), [](unsigned char c) { return std::toupper(c); });
  std::int64_t factor = 1;
  for (const std::string letter : {"K", "M", "G", "T"}) {
    factor *= kilo;
    if (suffix == letter || suffix == letter + "B" || suffix == letter + "IB") return factor;
  }
  return suffix.empty() ? 1 : 0;
}

std::int64_t parse_amount(const std::string& word, const LimitName& limit) {
  std::int64_t count = 0;
  const char* end = std::from_chars(word.data(), word.data() + word.size(), count).ptr;
  const std::int64_t factor = multiplier(end, limit.kilo);
  if (count < 1 || factor == 0 || count > std::numeric_limits<std::int64_t>::max() / factor) {
    throw UsageError(fmt::format(
        "--limit {} must be a whole number from 1 to 2^63 - 1, such as 500 or 2G, but is \"{}\"", limit.name, word));
  }
  return count * factor;
}

}  // namespace

void apply_limits(const CommandLine& line) {
  FileLimits limits = file_limits();
  for (const std::string& item : line.items(kLimit)) {
    const auto [name, amount] = split_assignment(item, "--limit NAME=N");
    const LimitName& named = find_limit(name);
    limits.*named.limit = parse_amount(amount, named);
  }
  set_file_limits(limits);
}

}  // namespace spool::cli
