#include "nn/taps.hpp"

namespace spool::detail {
namespace {

Shape multiplied(Shape values, const Shape& factors) {
  for (std::size_t axis = 0; axis < values.size(); ++axis) values[axis] *= factors[axis];
  return values;
}

Phase adjoint_phase(const Window& w, const Taps& taps, const Shape& residues) {
  const Shape input_steps = contiguous_strides(w.input), tap_steps = contiguous_strides(w.kernel),
              steps = contiguous_strides(taps.padded);
  Shape counts;
  std::int64_t first = 0;
  for (std::size_t axis = 0; axis < w.rank(); ++axis) {
    counts.push_back((w.input[axis] - residues[axis] + w.strides[axis] - 1) / w.strides[axis]);
    first += residues[axis] * input_steps[axis];
  }
  Phase phase{grid_offsets(counts, steps)};
  if (counts != w.input) phase.targets = grid_offsets(counts, multiplied(input_steps, w.strides), first);
  for (std::int64_t tap = 0; tap < product(w.kernel); ++tap) {
    std::int64_t offset = 0;
    bool lands = true;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) {
      const Dim shift = residues[axis] + w.before[axis] - tap / tap_steps[axis] % w.kernel[axis] * w.dilations[axis];
      lands = lands && shift % w.strides[axis] == 0;
      offset += (shift / w.strides[axis] + taps.before[axis]) * steps[axis];
    }
    if (!lands) continue;
    phase.offsets.push_back(offset);
    phase.taps.push_back(tap);
  }
  return phase;
}

}  // namespace

Taps::Taps(const Window& w, bool is_adjoint) {
  if (!is_adjoint) {
    before = w.before;
    for (std::size_t axis = 0; axis < w.rank(); ++axis)
      padded.push_back(w.before[axis] + w.input[axis] + w.after[axis]);
    const Shape steps = contiguous_strides(padded);
    phases.push_back({.corners = grid_offsets(w.output, multiplied(steps, w.strides)),
                      .offsets = grid_offsets(w.kernel, multiplied(steps, w.dilations)),
                      .taps = counting(product(w.kernel))});
    return;
  }
  Shape counts;
  for (std::size_t axis = 0; axis < w.rank(); ++axis) {
    before.push_back(std::max<Dim>(0, w.reach(axis) - 1 - w.before[axis]) / w.strides[axis]);
    padded.push_back(before[axis] +
                     std::max(w.output[axis], (w.input[axis] - 1 + w.before[axis]) / w.strides[axis] + 1));
    counts.push_back(std::min(w.strides[axis], w.input[axis]));
  }
  const Shape steps = contiguous_strides(counts);
  for (std::int64_t index = 0; index < product(counts); ++index) {
    Shape residues;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) residues.push_back(index / steps[axis] % counts[axis]);
    phases.push_back(adjoint_phase(w, *this, residues));
  }
}

Offsets outer_sums(const Offsets& a, std::int64_t a_scale, const Offsets& b, std::int64_t b_scale) {
  Offsets sums;
  sums.reserve(a.size() * b.size());
  for (const std::int64_t outer : a) {
    for (const std::int64_t inner : b) sums.push_back(outer * a_scale + inner * b_scale);
  }
  return sums;
}

ImagePadding::ImagePadding(DType dtype, const Taps& taps, const Shape& plane, std::int64_t channels, bool is_planar,
                           std::int64_t step)
    : image_step(product(taps.padded) * (is_planar ? channels : step)),
      channel_step(is_planar ? product(taps.padded) : 1),
      position_step(is_planar ? 1 : step),
      source_bytes_(channels * product(plane) * size_of(dtype)) {
  if (taps.padded == plane && (is_planar || step == channels)) return;
  bytes_ = image_step * size_of(dtype);
  const Shape steps = multiplied(contiguous_strides(taps.padded), Shape(plane.size(), position_step));
  for (const std::int64_t offset : multiplied(taps.before, steps)) interior_ += offset * size_of(dtype);
  const Shape shape = is_planar ? concatenated({channels}, plane) : concatenated(plane, {channels});
  copy_.emplace(dtype, shape, contiguous_strides(shape),
                is_planar ? concatenated({channel_step}, steps) : concatenated(steps, {1}));
}

const std::byte* ImagePadding::operator()(const void* images, std::int64_t count, std::byte* room) const {
  const auto* first = static_cast<const std::byte*>(images);
  if (!copy_) return first;
  for (std::int64_t i = 0; i < count; ++i) (*copy_)(first + i * source_bytes_, room + i * bytes_ + interior_);
  return room;
}

}  // namespace spool::detail
