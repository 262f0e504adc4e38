// Operators that make tensors from nothing, measure them, or move their elements about.
#include "dispatch/inference.hpp"
#include "import/rules/lists.hpp"

namespace spool::detail::onnx {
namespace {

Results import_constant(OnnxNode& node) {
  if (node.has("value_int")) return Var(scalar(node.integer("value_int")));
  if (node.has("value_ints")) return Var(to_tensor(node.integers("value_ints")));
  if (node.has("value_float")) return Var(scalar(node.number("value_float")).cast(float32));
  if (node.has("value_floats")) return Var(tensor(node.numbers("value_floats")).cast(float32));
  if (!node.has("value")) node.check_attributes();
  return Var(node.tensor("value"));
}

// spool reads -1 as "keep this size", which ONNX does not.
Var expanded_to(const Var& x, const Var& shape) {
  for (const Dim size : traced_integers(shape).value_or(Shape())) {
    if (is_known(size) && size < 0) fail("the shape has the negative size {}", size);
  }
  return expand(x, shape);
}

Results import_constant_of_shape(OnnxNode& node) {
  return expanded_to(single_element(node.has("value") ? node.tensor("value") : zeros({})), node[0]);
}

Results import_range(OnnxNode& node) {
  node.ignore("stash_type");  // It concerns only half precision.
  const Var start = single_element(setting_input(node, 0)), limit = single_element(setting_input(node, 1)),
            delta = single_element(setting_input(node, 2));
  if (!is_float(start.dtype())) return arange(start, limit, delta);
  if (const std::optional<Tensor> known = node.known(2); known && known->item() == 0) fail("delta is 0");
  const Var count = cast(ceil(cast(limit - start, float64) / cast(delta, float64)), int64);
  return start + cast(arange(count), start.dtype()) * delta;
}

Results import_eye_like(OnnxNode& node) {
  const Var& x = node[0];
  if (x.rank() != 2) fail("the input has shape {}, but must be a matrix", dims(x));
  return cast(positions(x, 1) - positions(x, 0) == node.integer("k", 0), node.dtype("dtype", x.dtype()));
}

Results import_shape(OnnxNode& node) {
  const std::int64_t rank = node[0].rank();
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    return static_cast<int>(std::clamp(node.integer(name, fallback), -rank, rank));
  };
  node.note_sizes(dims(node[0]));
  return shape_of(node[0], bound("start", 0), bound("end", rank));
}

// In ONNX a 0 copies the input's size on the same axis. A size that comes from Shape is passed on unchanged, so that
// inference can follow its symbol. If it is 0 at run time, the model means an empty result and not a copy.
Var with_zeros_copied(const OnnxNode& node) {
  const Var &x = node[0], &shape = node[1];
  if (shape.rank() != 1 || !is_known(dims(shape))) return shape;  // Reshape says what is wrong with it.
  if (dims(shape)[0] > kMaxKnownElements) fail("the shape has {} sizes, which is too many", dims(shape)[0]);
  const Shape asked = traced_integers(shape).value_or(fresh_symbols(dims(shape)[0]));
  const auto is_explicit = [&](Dim size) { return is_known(size) ? size != 0 : node.is_size(size); };
  if (std::all_of(asked.begin(), asked.end(), is_explicit)) return shape;
  Vars sizes;
  for (std::int64_t axis = 0; axis < std::ssize(asked); ++axis) {
    const Var size = slice(shape, 0, axis, axis + 1);
    if (asked[axis] == 0 && axis >= x.rank()) fail("size {} is 0, but shape {} has none to copy", axis, dims(x));
    if (is_explicit(asked[axis]) || axis >= x.rank()) {
      sizes.push_back(size);
    } else {
      sizes.push_back(asked[axis] == 0 ? extent(x, axis) : where(size == 0, extent(x, axis), size));
    }
  }
  return concat(sizes);
}

Results import_reshape(OnnxNode& node) {
  return reshape(node[0], node.flag("allowzero") ? node[1] : with_zeros_copied(node));
}

Results import_squeeze(OnnxNode& node) {
  if (node.has_input(1) && dims(node[1]) == Shape{0}) return node[0];
  return apply_with_lists(builtin<"Squeeze">(), node[0], {{"axes", attribute_or_input(node, "axes", 1)}});
}

Results import_unsqueeze(OnnxNode& node) {
  return apply_with_lists(builtin<"Unsqueeze">(), node[0], {{"axes", attribute_or_input(node, "axes", 1)}});
}

Results import_split(OnnxNode& node) {
  Vars inputs = {node[0]};
  if (const Var sizes = attribute_or_input(node, "split", 1); sizes.defined()) inputs.push_back(sizes);
  Attrs attrs = {{"axis", node.integer("axis", 0)}};
  if (node.has("num_outputs")) attrs = attrs.with("num_outputs", node.integer("num_outputs"));
  if (node.outputs() == 0) fail("it has no outputs");
  return builtin<"Split">().apply_all(inputs, attrs, node.outputs());
}

bool is_known_at_least(const Var& list, std::int64_t min_value) {
  const std::optional<Shape> values = traced_integers(list);
  return values && std::all_of(values->begin(), values->end(), [&](Dim v) { return is_known(v) && v >= min_value; });
}

Results import_slice(OnnxNode& node) {
  const Var& x = node[0];
  Var starts = attribute_or_input(node, "starts", 1), axes = attribute_or_input(node, "axes", 3);
  const Var ends = attribute_or_input(node, "ends", 2), steps = node.has_input(4) ? node[4] : Var();
  if (!starts.defined() || !ends.defined()) fail("its starts or ends are missing");
  if (steps.defined() && !axes.defined()) axes = arange(extent(starts, 0, starts.rank()));
  // Going down from before the first element, ONNX starts at that element, where spool and NumPy take nothing.
  if (steps.defined() && !is_known_at_least(steps, 1) && !is_known_at_least(starts, -1))
    starts = max(cast(starts, int64), -gather(shape_of(x), axes));
  return apply_with_lists(builtin<"Slice">(), x,
                          {{"starts", starts}, {"ends", ends}, {"axes", axes}, {"steps", steps}});
}

Results import_trilu(OnnxNode& node) {
  const Var diagonal = node.has_input(1) ? single_element(node[1]) : Var(scalar<std::int64_t>(0));
  return op<"Trilu">({node[0], diagonal}, {{"upper", node.flag("upper", true)}});
}

Results import_pad(OnnxNode& node) {
  const Var& x = node[0];
  const Attrs attrs{{"mode", node.text("mode", "constant")}};
  if (node.opset() < 11)
    return op<"Pad">({x, to_tensor(node.integers("pads")), full({}, node.number("value", 0), x.dtype())}, attrs);
  const Var value = node.has_input(2) ? reshape(setting_input(node, 2), Shape()) : Var(zeros({}, x.dtype()));
  if (!node.has_input(3)) return op<"Pad">({x, node[1], value}, attrs);
  if (node.known(3)) return op<"Pad">({x, node[1], value, node[3]}, attrs);
  Vars amounts = split(node[1], 2);
  for (Var& side : amounts) side = scatter(zeros({x.rank()}, int64), node[3], side);
  return op<"Pad">({x, concat(amounts), value}, attrs);
}

// Division truncates, so an odd element is added or taken at the end.
Results import_center_crop_pad(OnnxNode& node) {
  const Var& x = node[0];
  const Var axes = to_tensor(node.integers("axes", axis_range(0, x.rank())));
  if (!may_equal(dims(node[1]), dims(axes))) fail("it needs a size for each of {} axes", dims(axes)[0]);
  const Var growth = cast(node[1], int64) - gather(shape_of(x), axes);
  const Var before = growth / 2;
  return op<"Pad">({x, concat({before, growth - before}), zeros({}, x.dtype()), axes});
}

// The sizes of a batch of images, and of the blocks that move between its channels and its rows and columns.
struct BlockedImages {
  explicit BlockedImages(OnnxNode& node) : block(node.integer("blocksize")) {
    const Var& x = node[0];
    if (x.rank() != 4) fail("the input has shape {}, but needs four axes", dims(x));
    if (block < 1 || block > std::numeric_limits<int>::max()) fail("the block size {} is out of range", block);
    batch = extent(x, 0);
    channels = extent(x, 1);
    rows = extent(x, 2);
    columns = extent(x, 3);
  }

  std::int64_t block;
  Var batch, channels, rows, columns;
};

// Whether the channels are ordered by their place in a block first.
bool orders_by_block(OnnxNode& node) {
  const std::string mode = node.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") fail("the mode \"{}\" is not supported", mode);
  return mode == "DCR";
}

Results import_depth_to_space(OnnxNode& node) {
  const auto [block, batch, channels, rows, columns] = BlockedImages(node);
  const Var depth = channels / (block * block);
  const Var spread = orders_by_block(node)
                         ? transpose(reshape(node[0], {batch, block, block, depth, rows, columns}), {0, 3, 4, 1, 5, 2})
                         : transpose(reshape(node[0], {batch, depth, block, block, rows, columns}), {0, 1, 4, 2, 5, 3});
  return reshape(spread, {batch, depth, rows * block, columns * block});
}

Results import_space_to_depth(OnnxNode& node) {
  const auto [block, batch, channels, rows, columns] = BlockedImages(node);
  const Var down = rows / block, across = columns / block;
  const Var blocks = reshape(node[0], {batch, channels, down, block, across, block});
  const Axes order = orders_by_block(node) ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order), {batch, channels * (block * block), down, across});
}

}  // namespace

Rules shape_rules() {
  return {
      {"Constant", {0}, import_constant, "Not sparse tensors or strings"},
      {"ConstantOfShape", {1}, import_constant_of_shape},
      {"Range", {3}, import_range},
      {"EyeLike", {1}, import_eye_like},
      {"Identity", {1}, [](OnnxNode& n) -> Results { return n[0]; }},
      {"Shape", {1}, import_shape},
      {"Size", {1}, [](OnnxNode& n) -> Results { return single_element(extent(n[0], 0, n[0].rank())); }},
      {"Reshape", {2}, import_reshape, "A named size that is 0 at run time means 0, and copies nothing"},
      {"Squeeze", {1, 2}, import_squeeze, "It needs its axes if a size is named"},
      {"Unsqueeze", {1, 2}, import_unsqueeze},
      {"Transpose", {1}, [](OnnxNode& n) -> Results { return transpose(n[0], n.integers("perm", Shape())); }},
      {"Split", {1, 2}, import_split},
      {"Slice", {1, 5}, import_slice},
      {"Expand", {2}, [](OnnxNode& n) -> Results { return expanded_to(n[0], n[1]); }},
      {"Tile", {2}, [](OnnxNode& n) -> Results { return tile(n[0], n[1]); }},
      {"Trilu", {1, 2}, import_trilu},
      {"Pad", {1, 4}, import_pad, {}, 2},
      {"CenterCropPad", {2}, import_center_crop_pad},
      {"DepthToSpace", {1}, import_depth_to_space},
      {"SpaceToDepth", {1}, import_space_to_depth},
  };
}

}  // namespace spool::detail::onnx
