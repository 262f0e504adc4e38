// The names that save() gives to side files, and the removal of side files that are no longer used.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace spool::detail {

inline constexpr std::size_t kHashDigits = 16;

std::string side_file_name(std::string_view graph_name, std::string_view hash);

/// The hash in a name that save() could have made, or else nothing.
std::string_view hash_in(std::string_view name);

/// Removes the side files that are named after `graph_name`, except `kept` and any that a copy of the graph in the
/// folder uses. The save has already succeeded, so on any error this stops and leaves the rest to the next save.
void remove_unused_side_files(const std::filesystem::path& folder, std::string_view graph_name,
                              std::string_view kept) noexcept;

}  // namespace spool::detail
