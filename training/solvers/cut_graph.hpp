// A function of the unknowns, cut where it stops copying them and starts to compute.
#pragma once

#include <optional>

#include "graph/replay.hpp"

namespace spool::detail {

/// A value whose rows, along its first axis, each depend on one row of some copies and on the whole of others.
struct RowwisePiece {
  static constexpr std::int64_t kShared = -1;

  struct Input {
    ValueId value;
    /// The axis of the rows, or kShared.
    std::int64_t axis;
  };

  ValueId value;
  std::int64_t rows;
  /// The elements in one row of the value, and those of the inputs that it depends on.
  std::int64_t height;
  std::int64_t width;
  std::vector<Input> inputs;
};

class CutGraph {
 public:
  /// `f` maps a float64 vector of this many unknowns to another.
  CutGraph(const Function& f, std::int64_t unknowns);

  /// The result as a few pieces, end to end, whose rows are small. Empty if it has no such form.
  std::vector<RowwisePiece> pieces() const;

  /// The inputs of a piece at `x`.
  Vars inputs_at(const RowwisePiece& piece, const Var& x) const;
  /// The piece, from other values of those.
  Var value_from(const RowwisePiece& piece, const Var& x, const Vars& inputs) const;
  /// For each element of those inputs, as int32, one more than the position of the unknown that it copies, or else 0.
  Vars sources_of(const RowwisePiece& piece) const;

 private:
  enum class Role : std::uint8_t {
    /// It depends on constants alone.
    fixed,
    /// It may change, but has no derivative in the unknowns.
    flat,
    /// Each element is a copy of an unknown, or has no derivative.
    copy,
    computed,
  };

  Role role_of(const Node& node) const;
  Call call_of(const Node& node, Vars& inputs) const;
  bool split(ValueId value, std::vector<ValueId>& parts) const;
  std::optional<RowwisePiece> follow_rows(ValueId value, std::int64_t axis) const;
  std::int64_t input_axis(const Node& node, std::size_t input, std::size_t output, std::int64_t axis) const;
  GraphData with_outputs(std::vector<ValueId> outputs) const;

  /// It has no composite whose lowering is what gets differentiated.
  Graph traced_;
  const GraphData& graph_;
  std::vector<Role> roles_;
  std::vector<const Node*> producers_;
};

}  // namespace spool::detail
