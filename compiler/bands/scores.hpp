// Finding the nodes of a specialised graph that work on one tensor of scores: see body.hpp.
//
// Scores start at a product and reach a softmax or a cross-entropy. They stay scores through pointwise operators, those
// two and their gradients, whatever an exporter or the reverse pass has put in between: scales, masks, guards against
// NaN, dropout. They end at the *sinks*, which are products with them and the losses.
#pragma once

#include <map>
#include <set>

#include "bands/body.hpp"
#include "passes/view_index.hpp"

namespace spool::detail {

/// A tensor as a batch of matrices.
struct Matrices {
  Shape batch;
  Dim rows, columns;
};

class Scores {
 public:
  /// The scores around a Softmax or a CrossEntropy, if bands are worth it. It takes no node that is `claimed`.
  static std::optional<Scores> around(const Node& anchor, const ViewIndex& index, const std::set<const Node*>& claimed);

  /// Logits are one matrix, whose rows are all their axes but the last.
  bool is_flat() const { return is_flat_; }
  Matrices matrices_of(const Shape& shape) const;
  /// With no nodes yet.
  BandBody empty_body() const;

  /// How a view reads the matrices of its base, if it leaves each of them whole.
  struct Reading {
    bool is_transposed;
    MatrixTable matrices;
  };
  std::optional<Reading> reading_of(ValueId view) const;

  /// Whether a band computes this input of a node, which has that base.
  bool computes(ValueId input) const;

  /// By their outputs: the nodes that give scores, and those that give masks as large as a matrix of scores.
  std::set<ValueId> values, masks;
  std::set<const Node*> sinks;
  /// The scores that must be kept whole, for a reader that cannot work on bands, or because that is the faster way.
  std::set<ValueId> stored;

 private:
  enum class Source : std::uint8_t { outside, mask, product };

  Scores(const Node& anchor, const ViewIndex& index, const std::set<const Node*>& claimed);

  bool has_whole_matrices(const Shape& shape) const;
  bool is_read_plainly(ValueId view) const;
  bool fits_a_band(const Node& node) const;
  Source source_of(ValueId id, int depth);
  bool take_inputs(const Node& node);
  bool is_sink(const Node& node) const;
  void follow_readers();

  const ViewIndex& index_;
  const std::set<const Node*>& claimed_;
  bool is_flat_;
  Matrices whole_;
  std::map<ValueId, Source> sources_;
  int products_ = 0;
};

bool is_product(const Node& node);

}  // namespace spool::detail
