// Graphs whose files are easy to tell apart.
#pragma once

#include "scratch.hpp"

namespace spool::testing {

inline Graph filled(double value, std::int64_t count = 2000, const std::string& name = "w") {
  const Var w = parameter(full({count}, value), name);
  return trace([&] { return mean(w); }, {});
}

inline double value_in(const fs::path& path) { return load(path)().item(); }

inline std::string side_file(const Scratch& folder) {
  for (const std::string& name : folder.names()) {
    if (name.ends_with(".safetensors")) return name;
  }
  FAIL("there is no side file");
  return {};
}

}  // namespace spool::testing
