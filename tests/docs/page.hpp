// What the blocks of the manual run in. blocks.py says where they come from.
#pragma once

#include "serialization/scratch.hpp"

namespace spool::testing {

/// An empty working folder, for blocks that name files.
class Page : public Scratch {
 public:
  Page() { fs::current_path(path()); }
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  ~Page() { fs::current_path(before_); }

  /// From "x" [batch, 4] to the scores of three classes.
  static Graph classifier() {
    const Module model;
    const Linear hidden(model / "hidden", 4, 8), head(model / "0", 8, 3);
    return trace([&](const Var& x) { return head(tanh(hidden(x))); }, {{"x", float32, {"batch", 4}}});
  }

  /// Rows for that classifier.
  const Tensor images = random_normal(1, {8, 4}).value();
  const Tensor labels = tensor<std::int64_t>({0, 1, 2, 0, 1, 2, 0, 1});

 private:
  fs::path before_ = fs::current_path();
};

/// Whether a line is what the manual says. There "…" stands for the rest.
inline Verdict prints(const std::string& promised, const std::string& line) {
  const std::size_t rest = promised.find("…");
  const bool agrees = rest == std::string::npos ? line == promised + '\n' : line.starts_with(promised.substr(0, rest));
  return {agrees ? "" : fmt::format("the manual says <{}>, but it prints <{}>", promised, line)};
}

}  // namespace spool::testing
