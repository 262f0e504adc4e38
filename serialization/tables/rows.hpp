// Which of the lines under a header are rows of data.
#pragma once

#include "tables/sheet.hpp"

namespace spool::detail {

/// Given all the records under the header as the sheet's rows, removes the comments and the empty lines that are only
/// spacing. Throws for a line that could be read in two ways, or that does not fit the header.
void select_rows(Sheet& sheet, std::string_view source);

}  // namespace spool::detail
