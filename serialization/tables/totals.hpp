// Detects rows that hold the sums or the means of other rows, which would otherwise be read as observations.
#pragma once

#include "tables/sheet.hpp"

namespace spool::detail {

/// Removes such rows, with a notice, if the evidence is strong. Throws if it is inconclusive. A source with the line "#
/// no totals" keeps every row.
void remove_totals(Sheet& sheet, std::string_view source);

}  // namespace spool::detail
