// Rows that hold the sums or the means of other rows, and would pass for more observations.
#pragma once

#include "tables/sheet.hpp"

namespace spool::detail {

/// Removes those that leave no real doubt, with a notice. Throws for one that may as well be data. A source with the
/// line "# no totals" keeps every row.
void remove_totals(Sheet& sheet, std::string_view source);

}  // namespace spool::detail
