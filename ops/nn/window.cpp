#include "nn/window.hpp"

#include "core/axis_labels.hpp"

namespace spool::detail {

Shape window_list(const Call& call, std::string_view name, std::size_t length, Dim least) {
  constexpr Dim kMaxExtent = Dim{1} << 30;
  if (!call.has(name)) return Shape(length, least);
  const Shape& values = call.integers(name);
  call.require(values.size() == length, "{} {} must have {} entries", name, values, length);
  for (const Dim value : values)
    call.require(value >= least && value <= kMaxExtent, "{} {} has an entry out of range", name, values);
  return values;
}

Window::Window(const Call& call, const Shape& image, const Shape& taps, bool rounds_up) : kernel(taps) {
  call.require(image.size() >= 3, "the input has shape {}, but needs axes for the batch, the channels and space",
               image);
  input = part(image, 2, image.size());
  call.require(kernel.size() == rank(), "a window of {} does not fit an input of shape {}", kernel, image);
  strides = window_list(call, "strides", rank(), 1);
  dilations = window_list(call, "dilations", rank(), 1);
  const Shape pads = window_list(call, "pads", 2 * rank(), 0);
  before = part(pads, 0, rank());
  after = part(pads, rank(), pads.size());
  const std::string& automatic = call.text("auto_pad");
  call.require(automatic == "NOTSET" || !call.has("pads"), "pads and auto_pad cannot both be given");
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    const Dim size = input[axis], stride = strides[axis];
    if (!is_known(size) || !is_known(kernel[axis])) {
      output.push_back(fresh_symbol());
      continue;
    }
    call.require(kernel[axis] > 0 && kernel[axis] < Dim{1} << 30, "the window {} has a size out of range", kernel);
    call.require(size < Dim{1} << 56, "the input of shape {} has a size out of range", image);
    if (automatic.starts_with("SAME")) {
      const Dim total = std::max<Dim>(0, ((size + stride - 1) / stride - 1) * stride + reach(axis) - size);
      before[axis] = automatic == "SAME_UPPER" ? total / 2 : total - total / 2;
      after[axis] = total - before[axis];
    }
    const Dim slack = size + before[axis] + after[axis] - reach(axis);
    // Rounding up lets the last window overhang by less than a stride, even if it is also the first.
    const bool overhangs = rounds_up && automatic == "NOTSET";
    call.require(slack > (overhangs ? -stride : -1), "a window of {} is larger than the padded input of shape {}",
                 kernel, image);
    // It adds a window only if that starts before the trailing padding.
    const bool extra = overhangs && slack % stride > 0 && (slack / stride + 1) * stride < size + before[axis];
    output.push_back(slack / stride + (extra ? 2 : 1));
  }
}

std::vector<std::vector<std::int64_t>> Window::sources(std::size_t axis, bool transposed) const {
  std::vector<std::vector<std::int64_t>> lists(transposed ? input[axis] : output[axis]);
  for (std::int64_t to = 0; to < output[axis]; ++to) {
    for (std::int64_t tap = 0; tap < kernel[axis]; ++tap) {
      const std::int64_t from = to * strides[axis] - before[axis] + tap * dilations[axis];
      if (from >= 0 && from < input[axis]) lists[transposed ? from : to].push_back(transposed ? to : from);
    }
  }
  return lists;
}

AxisLabels label_image(const Call& call, const Types& outputs, std::int64_t independent) {
  AxisLabels labels = label_leading(call, outputs, independent);
  std::fill(labels.inputs[0].begin() + 2, labels.inputs[0].end(), AxisLabels::kOrdered);
  return labels;
}

std::vector<AttrSpec> window_attrs() {
  return {choice_attr("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}),
          optional_attr("dilations", AttrKind::integers), optional_attr("pads", AttrKind::integers),
          optional_attr("strides", AttrKind::integers)};
}

Attrs attrs_from(const WindowOptions& options, std::size_t spatial_rank) {
  std::vector<Attr> attrs;
  const auto add = [&](std::string_view name, const Shape& values) {
    if (!values.empty()) attrs.push_back({name, values});
  };
  add("strides", options.strides);
  if (options.pads.size() == spatial_rank) {
    add("pads", concatenated(options.pads, options.pads));
  } else {
    add("pads", options.pads);
  }
  add("dilations", options.dilations);
  add("output_padding", options.output_padding);
  if (options.groups != 1) attrs.push_back({"group", options.groups});
  return Attrs(std::move(attrs));
}

Offsets grid_offsets(const Shape& counts, const Shape& steps, std::int64_t first) {
  Offsets offsets(checked_size(counts), first);
  std::int64_t done = offsets.empty() ? 0 : 1;
  for (std::size_t axis = counts.size(); axis-- > 0; done *= counts[axis]) {
    for (std::int64_t i = done; i < done * counts[axis]; ++i) offsets[i] = offsets[i - done] + steps[axis];
  }
  return offsets;
}

}  // namespace spool::detail
