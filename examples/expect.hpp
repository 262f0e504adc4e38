// The examples check their own results, which makes them tests too.
#pragma once

#include <cstdlib>
#include <iostream>
#include <string_view>

inline void expect(bool holds, std::string_view claim) {
  std::cout << (holds ? "ok: " : "FAILED: ") << claim << std::endl;
  if (!holds) std::exit(EXIT_FAILURE);
}
