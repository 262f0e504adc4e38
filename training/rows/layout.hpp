// Which axis of each input a trainer cuts into batches. docs/trainer.md gives the rules.
#pragma once

#include "rows/flow.hpp"

namespace spool::detail {

struct BatchLayout {
  /// For each input. One that has no rows goes whole to every step.
  RowAxes axes;
  /// The size that the graph gives a batch: a symbol, or a fixed number.
  Dim size = 1;

  /// Whether the data is one example, such as a single sequence.
  bool is_one_example() const { return std::count(axes.begin(), axes.end(), RowAxis()) == std::ssize(axes); }
  /// The rows that every batch must have, or zero if that is free.
  std::int64_t fixed_size() const { return is_known(size) ? size : 0; }
};

/// For a flat graph with its `size_names`. `name` and `batch` are the user's choices, or else empty and zero.
BatchLayout choose_layout(const GraphData& graph, const std::string& name, std::int64_t batch);

}  // namespace spool::detail
