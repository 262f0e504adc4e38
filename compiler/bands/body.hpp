// A step that never holds a whole matrix of scores.
//
// Attention's scores, and a language model's logits, are far larger than what they are computed from and what is
// computed from them. Each of their rows is independent of the others. So all the nodes that touch them run together on
// one band of rows of one matrix at a time, and only the smaller results are kept.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// For each matrix of scores: which of a value's own matrices goes with it.
using MatrixTable = std::vector<std::int64_t>;

struct BandOperand {
  static constexpr int kWhole = -1;

  /// The position of an input of the step, or of the earlier node that computes it.
  std::size_t source;
  bool is_input;
  /// For a node's result.
  bool is_transposed = false;
  /// For an input: the one of its last two axes that runs along the rows of the scores.
  int row_axis = kWhole;
  /// For an input: whether the operator takes its one column as a vector.
  bool is_vector = false;
  MatrixTable matrices = {};
};

struct BandNode {
  const OpDef* op;
  Attrs attrs;
  OriginPtr origin;
  std::vector<BandOperand> operands;
  DType dtype;
  /// Of its result for one whole matrix of scores. The first axis runs along the rows, unless it accumulates.
  Shape shape;
  MatrixTable matrices;
  /// Whether its result is a sum over the rows, to which each band adds.
  bool accumulates = false;
  /// Whether it depends on no scores, as a mask does not. Neighbouring matrices may then share it.
  bool is_mask = false;
  /// The output of the step that it is, if any.
  std::optional<std::size_t> output = {};
};

struct BandBody {
  std::int64_t matrices, rows, columns, band_rows;
  std::vector<BandNode> nodes = {};
  Types outputs = {};
};

/// An operator that runs the body. Its inputs have two axes or more, and any strides.
OpDef banded_operator(std::string name, BandBody body);

}  // namespace spool::detail
