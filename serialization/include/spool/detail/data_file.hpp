// What the spool program needs to read training data. It is not part of the library's stable interface.
#pragma once

#include <optional>
#include <set>
#include <spool/data.hpp>
#include <variant>

SPOOL_API_BEGIN
namespace spool::detail {

/// The names of the tensors to read, or nothing for all. The file's others are listed with no value, and may be of any
/// type.
using WantedTensors = std::optional<std::set<std::string>>;

/// Reads tensors or CSV, whichever the file holds. It is opened once, so it may be a pipe.
std::variant<NamedTensors, Table> load_data_file(const std::filesystem::path& path, const WantedTensors& wanted = {});

/// A name with its Latin, Greek and Cyrillic capitals made small, as columns are compared.
std::string case_folded(std::string_view name);

}  // namespace spool::detail
SPOOL_API_END
