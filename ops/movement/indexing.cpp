// Var's brackets.
#include <spool/ops/index.hpp>

#include "core/shapes.hpp"
#include "dispatch/parameters.hpp"

namespace spool {

using namespace detail;

namespace {

Var take_range(const Var& x, int axis, const Range& range) {
  if (!range.start && !range.end && range.step == 1) return x;
  using Limits = std::numeric_limits<std::int64_t>;
  const bool up = range.step > 0;
  return slice(x, axis, range.start.value_or(up ? 0 : -1), range.end.value_or(up ? Limits::max() : Limits::min()),
               range.step);
}

Var take_position(const Var& x, int axis, std::int64_t position) {
  const Dim size = dims(x)[axis];
  if (!is_known(size)) return gather(x, position, axis);
  if (position < -size || position >= size) fail("index {} is out of range for an axis of size {}", position, size);
  const std::int64_t start = position < 0 ? position + size : position;
  return squeeze(slice(x, axis, start, start + 1), {axis});
}

}  // namespace

Var Index::select(const Var& source, std::initializer_list<Index> indices) {
  const auto count = [&](Kind kind) { return std::ranges::count(indices, kind, &Index::kind_); };
  const auto named = static_cast<int>(std::ssize(indices) - count(Kind::ellipsis) - count(Kind::new_axis));
  if (named > source.rank()) fail("{} indices are too many for shape {}", named, dims(source));
  if (count(Kind::ellipsis) > 1) fail("an index may have only one ellipsis");
  if (count(Kind::positions) > 1) fail("an index may have only one Var: for pairs of positions, use gather_elements()");

  Var x = source;
  int axis = 0;
  for (const Index& index : indices) {
    switch (index.kind_) {
      case Kind::position: x = take_position(x, axis, index.position_); break;
      case Kind::range: x = take_range(x, axis++, index.range_); break;
      case Kind::positions:
        x = gather(x, index.positions_, axis);
        axis += index.positions_.rank();
        break;
      case Kind::new_axis: x = unsqueeze(x, {axis++}); break;
      case Kind::ellipsis: axis += source.rank() - named; break;
    }
  }
  return current_value(std::move(x));
}

}  // namespace spool
