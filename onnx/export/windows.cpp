#include "export/windows.hpp"

namespace spool::detail::exporting {
namespace {

Shape reaches(const Window& window) {
  Shape all;
  for (std::size_t axis = 0; axis < window.rank(); ++axis) all.push_back(window.reach(axis));
  return all;
}

}  // namespace

Placement::Placement(const Call& call, const Var& image, const Shape& kernel)
    : auto_pad(call.text("auto_pad")),
      rounds_up(call.attrs.find("ceil_mode") && call.flag("ceil_mode") && auto_pad == "NOTSET"),
      window(call, dims(image), kernel, rounds_up),
      sizes(shape_of(image, 2)),
      before(to_tensor(window.before)),
      after(to_tensor(window.after)) {
  if (!is_known(kernel)) fail("its window must have a fixed size");
  const Tensor strides = to_tensor(window.strides), reach = to_tensor(reaches(window));
  if (auto_pad.starts_with("SAME")) {
    const Var total = max(((sizes + strides - 1) / strides - 1) * strides + reach - sizes, 0);
    before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    after = total - before;
  }
  const Var slack = sizes + before + after - reach;
  counts = slack / strides + 1;
  if (rounds_up) counts += cast((counts - 1) * strides < slack && counts * strides < sizes + before, int64);
}

std::optional<Attrs> Placement::attributes() const {
  const Attrs attrs{{"kernel_shape", window.kernel}, {"strides", window.strides}, {"dilations", window.dilations}};
  // Opset 21 rounds up in another way than spool, later opsets and the runtimes do, so no window may overhang.
  if (rounds_up && !is_constant(counts)) return {};
  for (std::size_t axis = 0; rounds_up && axis < window.rank(); ++axis) {
    const Dim end = (window.output[axis] - 1) * window.strides[axis] + window.reach(axis);
    if (end > window.before[axis] + window.input[axis] + window.after[axis]) return {};
  }
  if (is_constant(before)) return attrs.with("pads", concatenated(window.before, window.after));
  for (std::size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] > 1 || window.strides[axis] > window.kernel[axis]) return {};
  }
  return attrs.with("auto_pad", auto_pad);
}

// Until they are flattened, the tables have an axis of taps for each spatial axis, and then one of windows for each.
Taps::Taps(const Placement& placement, Var image)
    : image_(std::move(image)),
      counts_(placement.counts),
      positions_(scalar<std::int64_t>(0)),
      inside_(scalar(true)),
      within_padding_(inside_) {
  const Window& window = placement.window;
  const auto rank = static_cast<std::int64_t>(window.rank());
  const auto line = [&](const Var& count, std::int64_t axis) {
    return axis + 1 == 2 * rank ? arange(count) : unsqueeze(arange(count), axis_range(1, 2 * rank - axis));
  };
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const auto own = [&](const Var& list) { return slice(list, 0, axis, axis + 1); };
    const Var size = own(placement.sizes);
    const Var along = line(scalar(window.kernel[axis]), axis) * window.dilations[axis] +
                      line(own(counts_), rank + axis) * window.strides[axis] - own(placement.before);
    positions_ = positions_ * size + along;
    inside_ = inside_ && along >= 0 && along < size;
    within_padding_ = within_padding_ && along < size + own(placement.after);
  }
  for (Var* table : {&positions_, &inside_, &within_padding_}) *table = flatten(*table, static_cast<int>(rank));
  const Var last = extent(image_, 2, image_.rank()) - 1;
  positions_ = where(inside_, positions_, reduce_min(where(inside_, positions_, last), 0, true));
}

Var Taps::read(const Var& values) const { return where(inside_, gather(planes(values), positions_, 2), 0); }

Var Taps::spread(const Var& taps) const {
  const Var values = planes(where(inside_, taps, 0));
  return scattered(expand(reshape(positions_, {-1}), shape_of(values)), values);
}

Var Taps::count(bool with_padding) const {
  return sum(cast(with_padding ? within_padding_ : inside_, image_.dtype()), 0);
}

Var Taps::argmax_positions() const {
  const Var tap = argmax(gather(planes(image_), positions_, 2), 2);
  const Var windows = extent(positions_, 1);
  return gather(reshape(positions_, {-1}), tap * windows + arange(windows));
}

Var Taps::scattered(const Var& positions, const Var& values) const {
  const Var empty = filled(0, image_.dtype(), {shape_of(image_, 0, 2), extent(image_, 2, image_.rank())});
  return reshape_like(scatter_add(empty, positions, values, 2), image_);
}

}  // namespace spool::detail::exporting
