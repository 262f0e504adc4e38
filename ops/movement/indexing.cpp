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
  const auto count = [&]<class Kind>(Kind) {
    return std::count_if(indices.begin(), indices.end(),
                         [](const Index& index) { return std::holds_alternative<Kind>(index.choice_); });
  };
  const auto named = static_cast<int>(std::ssize(indices) - count(ellipsis) - count(new_axis));
  if (named > source.rank()) fail("{} indices are too many for shape {}", named, dims(source));
  if (count(ellipsis) > 1) fail("an index may have only one ellipsis");
  if (count(Var()) > 1) fail("an index may have only one Var: for pairs of positions, use gather_elements()");

  Var x = source;
  int axis = 0;
  for (const Index& index : indices) {
    if (const auto* position = std::get_if<std::int64_t>(&index.choice_)) {
      x = take_position(x, axis, *position);
    } else if (const auto* range = std::get_if<Range>(&index.choice_)) {
      x = take_range(x, axis++, *range);
    } else if (const auto* chosen = std::get_if<Var>(&index.choice_)) {
      x = gather(x, *chosen, axis);
      axis += chosen->rank();
    } else if (std::holds_alternative<NewAxis>(index.choice_)) {
      x = unsqueeze(x, {axis++});
    } else {
      axis += source.rank() - named;
    }
  }
  return current_value(std::move(x));
}

}  // namespace spool
