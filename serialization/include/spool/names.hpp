// Matching and quoting names as spool does, for programs that take names from their users.
#pragma once

#include <spool/detail/compiler.h>

#include <string>
#include <string_view>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

/// ` (did you mean "x"?)` for the candidate nearest to `name`, or an empty string if none is near.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

/// `name` with its Latin, Greek and Cyrillic letters in lower case, whatever the locale. A Table compares names so.
std::string case_folded(std::string_view name);

/// `name` as a JSON string, with its quotes. Throws unless it is UTF-8.
std::string json_quoted(std::string_view name);

}  // namespace spool
SPOOL_API_END
