// Differentiating a function in some of its arguments.
#pragma once

#include <spool/transforms.hpp>

#include "runtime/text.hpp"

namespace spool::detail {

inline Vars chosen(const Vars& arguments, const Arguments& wrt) {
  Vars values;
  for (const int position : wrt) {
    if (position < 0 || position >= std::ssize(arguments))
      fail("cannot differentiate in argument {}: there are {}", position, arguments.size());
    if (std::count(wrt.begin(), wrt.end(), position) > 1) fail("argument {} is named twice", position);
    values.push_back(arguments[position]);
  }
  return values;
}

/// `f` as a function of the chosen arguments alone. The result holds references to `f`, `arguments` and `wrt`.
inline Function with_others_fixed(const Function& f, const Vars& arguments, const Arguments& wrt) {
  return [&](const Vars& values) {
    Vars all = arguments;
    for (std::size_t i = 0; i < wrt.size(); ++i) all[wrt[i]] = values[i];
    return f(all);
  };
}

}  // namespace spool::detail
