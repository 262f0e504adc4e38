// Operators that read or write by index, and those that find indices.
#include "import/rules/arithmetic.hpp"
#include "import/rules/lists.hpp"

namespace spool::detail::onnx {
namespace {

int axis_attribute(OnnxNode& node, std::int64_t fallback, std::int64_t rank) {
  return static_cast<int>(OnnxNode::resolve(node.integer("axis", fallback), rank));
}

// Indices along an axis of `x`, as int64 and counted from the front. One that is out of range is an error.
Var checked_indices(const Var& indices, const Var& x, int axis) { return gather(arange(extent(x, axis)), indices); }

// A vector laid along one axis, ready to broadcast against a tensor of that rank.
Var laid_along(const Var& vector, int axis, int rank) {
  if (vector.rank() != 1) fail("an input has shape {}, but must be a vector", dims(vector));
  return axis + 1 == rank ? vector : unsqueeze(vector, axis_range(1, rank - axis));
}

// Each term is divided before it is added, so that no sum overflows. Integers carry their remainders along.
Var scatter_mean(const Var& x, const Var& indices, const Var& updates, int axis) {
  if (x.dtype() == boolean) fail("the reduction \"mean\" needs numbers");
  const DType wide = is_float(x.dtype()) ? float64 : int64;
  const Var first = cast(x, wide), others = cast(updates, wide);
  const Var counts = scatter_add(ones_like(first), indices, ones_like(others), axis);
  const Var shares = gather_elements(counts, indices, axis);
  const Var mean = scatter_add(first / counts, indices, others / shares, axis);
  if (wide == float64) return cast(mean, x.dtype());
  const Var rest = scatter_add(truncated_remainder(first, counts), indices, truncated_remainder(others, shares), axis);
  return cast(mean + (rest - floored_remainder(rest, counts)) / counts, x.dtype());
}

// When several updates go to one position, scatter keeps the last. So the updates are sorted, or accumulated, to make
// the last one the reduced value.
Var scatter_reduced(const Var& x, const Var& indices, const Var& updates, int axis, const std::string& reduction) {
  if (reduction == "none") return scatter(x, indices, updates, axis);
  if (reduction == "add") return scatter_add(x, indices, updates, axis);
  if (!may_equal(dims(indices), dims(updates)))
    fail("the updates have shape {}, but the indices {}", dims(updates), dims(indices));
  if (reduction == "mean") return scatter_mean(x, indices, updates, axis);
  if (reduction == "mul") {
    const Var places = checked_indices(indices, x, axis);
    const Var order = argsort(places, axis);
    const Var runs = gather_elements(places, order, axis);
    return x *
           scatter(ones_like(x), runs, products_within_runs(gather_elements(updates, order, axis), runs, axis), axis);
  }
  if (reduction != "max" && reduction != "min") fail("the reduction \"{}\" is not supported", reduction);
  // Unlike a descending sort, this leaves NaN last. Unlike negation alone, it cannot overflow.
  const Var order = argsort(reduction == "max" ? updates : is_float(x.dtype()) ? -updates : -1 - updates, axis);
  const Var best = scatter(x, gather_elements(indices, order, axis), gather_elements(updates, order, axis), axis);
  return reduction == "max" ? max({x, best}, Ties::split) : min({x, best}, Ties::split);
}

Results import_scatter_elements(OnnxNode& node) {
  const int axis = axis_attribute(node, 0, node[0].rank());
  return scatter_reduced(node[0], node[1], node[2], axis, node.text("reduction", "none"));
}

// GatherND's and ScatterND's view of the data: the axes that the index tuples address are merged into one.
struct AddressedRows {
  AddressedRows(const Var& x, const Var& tuples, std::int64_t batch_axes) {
    if (batch_axes < 0 || batch_axes >= std::min(x.rank(), tuples.rank()) ||
        !may_equal(part(dims(x), 0, batch_axes), part(dims(tuples), 0, batch_axes)))
      fail("indices of shape {} do not fit shape {} with {} batch axes", dims(tuples), dims(x), batch_axes);
    const Dim length = dims(tuples).back();
    if (!is_known(length) || length > x.rank() - batch_axes)
      fail("the last size of the indices {} must be fixed, and at most {}", dims(tuples), x.rank() - batch_axes);
    merged = static_cast<int>(batch_axes + length);
    rows = merged == 1 ? x : reshape(x, {extent(x, 0, merged), shape_of(x, merged)});
    // An empty tuple addresses all that lies below the batch axes.
    const Var origin = length == 0 ? filled(0, int64, shape_of(tuples, 0, tuples.rank() - 1)) : Var();
    const auto component = [&](std::int64_t i) { return length == 0 ? origin : gather(tuples, i, -1); };
    indices = origin;
    for (int axis = 0; axis < merged; ++axis) {
      const Var next =
          axis < batch_axes ? positions(component(0), axis) : checked_indices(component(axis - batch_axes), x, axis);
      indices = axis == 0 ? next : indices * single_element(extent(x, axis)) + next;
    }
    if (length == 0) indices = indices + origin;
  }

  int merged;
  Var rows, indices;
};

Results import_gather_nd(OnnxNode& node) {
  const AddressedRows addressed(node[0], node[1], node.integer("batch_dims", 0));
  return gather(addressed.rows, addressed.indices);
}

Results import_scatter_nd(OnnxNode& node) {
  const Var& x = node[0];
  const auto [merged, rows, indices] = AddressedRows(x, node[1], 0);
  const Shape expected = concatenated(dims(indices), part(dims(x), merged, x.rank()));
  if (!may_equal(dims(node[2]), expected)) fail("the updates have shape {}, but need {}", dims(node[2]), expected);
  const Var count = extent(indices, 0, indices.rank());
  const Var updates = reshape(node[2], {count, shape_of(x, merged)});
  const Var places = expand_like(laid_along(reshape(indices, count), 0, updates.rank()), updates);
  return reshape_like(scatter_reduced(rows, places, updates, 0, node.text("reduction", "none")), x);
}

Results import_tensor_scatter(OnnxNode& node) {
  const Var &cache = node[0], &update = node[1];
  const int axis = axis_attribute(node, -2, cache.rank());
  const std::string mode = node.text("mode", "linear");
  if (mode != "linear" && mode != "circular") fail("the mode \"{}\" is not supported", mode);
  if (axis == 0) fail("the axis may not be that of the batch");
  if (update.rank() != cache.rank()) fail("the update has shape {}, but the cache {}", dims(update), dims(cache));
  Var places = positions(update, axis);
  if (node.has_input(2)) places += laid_along(node[2], 0, update.rank());
  if (mode == "circular") places = floored_remainder(places, extent(cache, axis));
  return scatter(cache, expand_like(places, update), update, axis);
}

Results import_one_hot(OnnxNode& node) {
  const int rank = node[0].rank() + 1;
  const int axis = axis_attribute(node, -1, rank);
  const Var depth = cast(single_element(setting_input(node, 1)), int64), values = setting_input(node, 2);
  if (!may_equal(dims(values), {2})) fail("the values have shape {}, but must be a pair", dims(values));
  Var classes = cast(node[0], int64);
  if (node.opset() >= 11) classes = where(classes < 0, classes + depth, classes);
  const Var hot = unsqueeze(classes, {axis}) == laid_along(arange(depth), axis, rank);
  return where(hot, gather(values, 1), gather(values, 0));
}

Results import_reverse_sequence(OnnxNode& node) {
  const Var& x = node[0];
  const std::int64_t time = node.integer("time_axis", 0), batch = node.integer("batch_axis", 1);
  if (x.rank() < 2 || (time != 0 && time != 1) || batch != 1 - time)
    fail("time and batch must be the first two axes of shape {}", dims(x));
  const Var steps = positions(x, time), lengths = laid_along(node[1], static_cast<int>(batch), x.rank());
  return gather_elements(x, expand_like(where(steps < lengths, lengths - 1 - steps, steps), x), static_cast<int>(time));
}

Var as_vector(const Var& x) { return x.rank() == 1 ? x : reshape(x, extent(x, 0, x.rank())); }

// The places of the true elements of a vector. The sort is stable, so they stay in order.
Var true_places(const Var& mask) {
  const Var flags = cast(mask, int64);
  return slice(argsort(flags, 0, true), 0, 0, sum(flags, {}, true));
}

Results import_compress(OnnxNode& node) {
  if (node[1].rank() != 1) fail("the condition has shape {}, but must be a vector", dims(node[1]));
  const Var places = true_places(cast(node[1], boolean));
  if (!node.has("axis")) return gather(as_vector(node[0]), places);
  return gather(node[0], places, axis_attribute(node, 0, node[0].rank()));
}

Results import_non_zero(OnnxNode& node) {
  const Var& x = node[0];
  Var places = true_places(as_vector(cast(x, boolean)));
  if (x.rank() == 0) return filled(0, int64, {0, extent(places, 0)});
  Vars coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    coordinates[axis] = truncated_remainder(places, extent(x, axis));
    places /= extent(x, axis);
  }
  coordinates[0] = places;
  return stack(coordinates);
}

// The stable order of a matrix's rows, with the first column deciding first.
Var row_order(const Var& rows) {
  constexpr Dim kMaxWidth = 256;
  const Dim width = dims(rows)[1];
  if (!is_known(width) || width > kMaxWidth)
    fail("its slices must have a fixed size, of at most {} elements", kMaxWidth);
  Var order = arange(extent(rows, 0));
  for (Dim column = width; column-- > 0;) order = gather(order, argsort(gather(gather(rows, column, 1), order)));
  return order;
}

Results import_unique(OnnxNode& node) {
  const Var x = node.has("axis") ? node[0] : as_vector(node[0]);
  const int axis = axis_attribute(node, 0, x.rank());
  const Var rows = flatten(move_axis(x.dtype() == boolean ? cast(x, int64) : x, axis, 0));
  const Var order = row_order(rows), places = positions(order, 0);
  const Var differs = gather(rows, order) != gather(rows, gather(order, max(places - 1, 0)));
  const Var opens_group = places == 0 || sum(cast(differs, int64), 1) > 0;
  Var firsts = gather(order, true_places(opens_group));
  Var groups = scatter(zeros_like(order), order, cumsum(cast(opens_group, int64)) - 1);
  if (!node.flag("sorted", true)) {
    groups = gather(argsort(argsort(firsts)), groups);
    firsts = sort(firsts);
  }
  return {gather(x, firsts, axis), firsts, groups, scatter_add(zeros_like(firsts), groups, ones_like(groups))};
}

// Each element is added into the padded image, from which the padding is then cut.
Results import_col2im(OnnxNode& node) {
  const Var &x = node[0], &image = node[1], &block = node[2];
  const Dim rank = image.rank() == 1 ? dims(image)[0] : 0;
  if (x.rank() != 3 || rank < 1 || rank > 8 || dims(block) != dims(image))
    fail("the shapes {}, {} and {} are not those of columns, an image and a block", dims(x), dims(image), dims(block));
  const auto list = [&](std::string_view name, Dim count, std::int64_t min_value) {
    Shape values = node.integers(name, Shape(count, min_value));
    if (std::ssize(values) != count || *std::min_element(values.begin(), values.end()) < min_value)
      fail("{} {} must be {} numbers of at least {}", name, values, count, min_value);
    return values;
  };
  const Shape strides = list("strides", rank, 1), dilations = list("dilations", rank, 1),
              pads = list("pads", 2 * rank, 0);
  const Var padded = image + to_tensor(part(pads, 0, rank)) + to_tensor(part(pads, rank, 2 * rank));
  Var places = zeros({1, 1}, int64);  // [place in a block, block]
  for (Dim axis = 0; axis < rank; ++axis) {
    const Var size = gather(padded, axis), within = gather(block, axis) * dilations[axis];
    const Var offsets = unsqueeze(arange(0, within, dilations[axis]), {1, 2});
    const Var corners = arange(0, size - within + dilations[axis], strides[axis]);
    places = flatten(unsqueeze(places, {1, 3}) * size + offsets + corners, 2);
  }
  const Var planes = Sizes{extent(x, 0), extent(x, 1) / extent(places, 0)}.vector();
  const Var columns = reshape(x, {planes, extent(places, 0, 2)});
  const Var blank = filled(0, x.dtype(), {planes, prod(padded)});
  const Var summed = scatter_add(blank, expand_like(as_vector(places), columns), columns, 2);
  return op<"Pad">(
      {reshape(summed, {planes, padded}), -to_tensor(pads), zeros({}, x.dtype()), to_tensor(axis_range(2, rank + 2))});
}

}  // namespace

Rules indexing_rules() {
  constexpr std::string_view kProducts = "The reduction `mul` needs a fixed number of updates";
  constexpr std::string_view kDataDecides = "The data decides the result's size, which a plan cannot fix ahead";
  return {
      {"GatherND", {2}, import_gather_nd},
      {"Scatter", {3}, import_scatter_elements},
      {"ScatterElements", {3}, import_scatter_elements, kProducts},
      {"ScatterND", {3}, import_scatter_nd, kProducts},
      {"TensorScatter", {2, 3}, import_tensor_scatter},
      {"OneHot", {3}, import_one_hot},
      {"ReverseSequence", {2}, import_reverse_sequence},
      {"Col2Im", {3}, import_col2im},
      {"Unique", {1}, import_unique, kDataDecides},
      {"Compress", {2}, import_compress, kDataDecides},
      {"NonZero", {1}, import_non_zero, kDataDecides},
  };
}

}  // namespace spool::detail::onnx
