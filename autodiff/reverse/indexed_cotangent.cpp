#include "reverse/indexed_cotangent.hpp"

#include "core/shapes.hpp"
#include "dispatch/placement.hpp"

namespace spool::detail {
namespace {

constexpr std::int64_t kMaxSmallSize = 256;
// A larger share of the axis is cheaper to add as a whole than to scatter.
constexpr double kMaxShare = 0.25;

// The only element of a list attribute.
std::optional<std::int64_t> only_integer(const Attrs& attrs, std::string_view name) {
  const auto* list = std::get_if<Shape>(attrs.find(name));
  return list && list->size() == 1 ? std::optional((*list)[0]) : std::nullopt;
}

std::optional<int> indexed_axis(const OpDef& op, const Attrs& attrs, const Shape& whole) {
  std::optional<std::int64_t> axis;
  if (&op == &builtin<"GatherElements">()) {
    const auto* given = std::get_if<std::int64_t>(attrs.find("axis"));
    axis = given ? *given : 0;
  } else if (&op == &builtin<"Slice">() && only_integer(attrs, "starts")) {
    if (attrs.find("steps") && only_integer(attrs, "steps").value_or(0) < 1) return {};
    axis = attrs.find("axes") ? only_integer(attrs, "axes") : 0;
  }
  if (!axis) return {};
  return static_cast<int>(*axis < 0 ? *axis + std::ssize(whole) : *axis);
}

// Zero where a size is not known yet.
double share_of(Dim part, Dim whole) {
  return is_known(part) && is_known(whole) && whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

bool is_large(const Shape& shape) { return !is_known(shape) || product(shape) > kMaxSmallSize; }

bool IndexedCotangent::takes(const OpDef& op, const Attrs& attrs, const Shape& whole, const Shape& part) {
  const std::optional<int> axis = is_large(whole) ? indexed_axis(op, attrs, whole) : std::nullopt;
  if (!axis || (op.execution.view && !is_known({whole[*axis], part[*axis]}))) return false;
  return share_of(part[*axis], whole[*axis]) <= kMaxShare;
}

IndexedCotangent::Group& IndexedCotangent::group_for(int axis, bool sliced, const Shape& part) {
  const auto joins = [&](const Group& group) {
    if (group.axis != axis || group.sliced != sliced) return false;
    Shape other = dims(group.cotangents[0]);
    other[axis] = part[axis];
    // Along the other axes a slice has the sizes of the whole, even where inference cannot prove that.
    return sliced || other == part;
  };
  const auto found = std::find_if(groups_.begin(), groups_.end(), joins);
  return found != groups_.end() ? *found : groups_.emplace_back(Group{axis, sliced});
}

void IndexedCotangent::add(const Backward& call) {
  whole_ = call[0];
  const int axis = *indexed_axis(call.op, call.attrs, call.shape());
  const Shape& part = dims(call.result());
  const Dim length = call.shape()[axis];
  Group& group = group_for(axis, call.op.execution.view != nullptr, part);
  group.cotangents.push_back(call.cotangent());
  share_ += share_of(part[axis], length);
  if (!group.sliced) return group.indices.push_back(cast(call[1], int64));
  const std::int64_t start = *only_integer(call.attrs, "starts"), step = only_integer(call.attrs, "steps").value_or(1);
  const std::int64_t first = std::max<std::int64_t>(start < 0 ? start + length : start, 0);
  for (std::int64_t i = 0; i < part[axis]; ++i) group.positions.push_back(first + i * step);
}

Var IndexedCotangent::take() {
  if (groups_.empty()) return {};
  const DeviceScope ambient(device_of(whole_));
  Var total = zeros_like(whole_);
  for (const Group& group : std::exchange(groups_, {})) {
    const Var parts = concat(group.cotangents, group.axis);
    Shape line(parts.rank() - group.axis, 1);
    line[0] = std::ssize(group.positions);
    const Var indices =
        group.sliced ? expand_like(tensor(group.positions, line), parts) : concat(group.indices, group.axis);
    total = scatter_add(total, indices, parts, group.axis);
  }
  share_ = 0;
  return total;
}

}  // namespace spool::detail
