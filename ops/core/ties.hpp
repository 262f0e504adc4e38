// The attribute "ties" of Max, Min and their reductions.
#pragma once

#include <spool/ops/pointwise.hpp>

#include "op/attributes.hpp"

namespace spool::detail {

inline std::string ties_name(Ties ties) { return ties == Ties::all ? "all" : ties == Ties::split ? "split" : "first"; }

inline AttrSpec ties_attr(Ties fallback) {
  AttrSpec spec = choice_attr("ties", {"all", "split", "first"});
  spec.fallback = ties_name(fallback);
  return spec;
}

}  // namespace spool::detail
