// What goes between the brackets of `x[…]`.
#pragma once

#include <optional>
#include <spool/var.hpp>
#include <variant>

SPOOL_API_BEGIN
namespace spool {

/// Python's `start:end:step`. A bound given as `{}` is left open: `Range({}, {}, -1)` reverses an axis.
struct Range {
  constexpr Range(std::optional<std::int64_t> from = {}, std::optional<std::int64_t> to = {}, std::int64_t by = 1)
      : start(from), end(to), step(by) {}

  std::optional<std::int64_t> start;
  std::optional<std::int64_t> end;
  std::int64_t step;
};

/// The types of `ellipsis` and `new_axis`.
struct Ellipsis {};
struct NewAxis {};

/// A whole axis.
inline constexpr Range all;
/// As many whole axes as the other indices leave.
inline constexpr Ellipsis ellipsis;
/// A new axis of size 1.
inline constexpr NewAxis new_axis;

/// A position, which drops its axis; a Range; an integer Var, whose axes replace the one that it indexes; or one
/// of the three constants above.
class Index {
 public:
  template <std::integral T>
  Index(T position) : choice_(static_cast<std::int64_t>(position)) {}
  Index(Range range) : choice_(range) {}
  Index(Var positions) : choice_(std::move(positions)) {}
  Index(Tensor positions) : choice_(Var(std::move(positions))) {}
  Index(Ellipsis marker) : choice_(marker) {}
  Index(NewAxis marker) : choice_(marker) {}

 private:
  friend class Var;

  /// `source[indices]`.
  static Var select(const Var& source, std::initializer_list<Index> indices);

  std::variant<std::int64_t, Range, Var, Ellipsis, NewAxis> choice_;
};

}  // namespace spool
SPOOL_API_END
