// A model with every layer that has a mode or checks its input. fixtures/layered_checkpoint.json is from a run of it
// under a version whose graphs had no modes.
#pragma once

#include "regression.hpp"

namespace spool::testing::regression {

struct Layered {
  Var operator()(const Var& x, const Var& kind) const { return squeeze(head(drop(norm(x + embed(kind)))), {1}); }

  Graph traced() const { return trace(*this, {{"x", float64, {"batch", 2}}, {"kind", int64, {"batch"}}}, {"y"}); }

  static NamedTensors data(std::int64_t rows = 14) {
    NamedTensors tensors = plane(rows);
    Rows kinds;
    for (std::int64_t row = 0; row < rows; ++row) kinds.push_back(row * row % 3);
    tensors["kind"] = tensor(kinds);
    return tensors;
  }

  Module model{{.seed = 3, .dtype = float64}};
  Embedding embed{model / "embed", 3, 2};
  BatchNorm norm{model / "norm", 2};
  Dropout drop{model / "drop", 0.25};
  Linear head{model / "head", 2, 1};
};

}  // namespace spool::testing::regression
