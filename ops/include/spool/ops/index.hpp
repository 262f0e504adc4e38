// What goes between the brackets of `x[…]`.
#pragma once

#include <optional>
#include <spool/var.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Python's `start:end:step`. A bound given as `{}` is left open: `Range({}, {}, -1)` reverses an axis.
struct Range {
  /// A negative bound counts from the end of the axis, and one beyond the axis is clamped.
  constexpr Range(std::optional<std::int64_t> from = {}, std::optional<std::int64_t> to = {}, std::int64_t by = 1)
      : start(from), end(to), step(by) {}

  /// The first position.
  std::optional<std::int64_t> start;
  /// The position before which it stops.
  std::optional<std::int64_t> end;
  /// The distance between positions, which is not zero.
  std::int64_t step;
};

/// The type of `ellipsis`.
struct Ellipsis {};
/// The type of `new_axis`.
struct NewAxis {};

/// A whole axis.
inline constexpr Range all;
/// As many whole axes as the other indices leave.
inline constexpr Ellipsis ellipsis;
/// A new axis of size 1.
inline constexpr NewAxis new_axis;

/// One index between the brackets of `x[…]`. It is made implicitly.
class Index {
 public:
  /// Selects one position and drops its axis. A negative one counts from the end. Indexing throws if it is out of
  /// range.
  template <std::integral T>
  Index(T position) : kind_(Kind::position), position_(static_cast<std::int64_t>(position)) {}
  /// Selects evenly spaced positions, and keeps the axis.
  Index(Range range) : kind_(Kind::range), range_(range) {}
  /// Selects the positions that an integer Var holds, as gather() does. Only one index may be of this kind.
  Index(Var positions) : kind_(Kind::positions), positions_(std::move(positions)) {}
  /// The same for a tensor.
  Index(Tensor positions) : Index(Var(std::move(positions))) {}
  /// Skips as many axes as the other indices leave.
  Index(Ellipsis) : kind_(Kind::ellipsis) {}
  /// Adds an axis of size 1.
  Index(NewAxis) : kind_(Kind::new_axis) {}

 private:
  friend class Var;

  /// `source[indices]`.
  static Var select(const Var& source, std::initializer_list<Index> indices);

  // A std::variant would lengthen the compilation of every program.
  enum class Kind { position, range, positions, ellipsis, new_axis };
  Kind kind_;
  std::int64_t position_ = 0;
  Range range_;
  Var positions_;
};

}  // namespace spool
SPOOL_API_END
