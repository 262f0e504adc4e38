#include "rows/axis_labels.hpp"

#include "core/shapes.hpp"
#include "dispatch/inference.hpp"

namespace spool::detail {
namespace {

class Labeller {
 public:
  Labeller(const Call& call, const std::vector<Shape>& outputs) : call_(call), shapes_(outputs) {
    for (const Var& input : call.inputs) labels_.inputs.emplace_back(input.rank(), kMixed);
    for (const Shape& shape : outputs) labels_.outputs.emplace_back(shape.size(), kMixed);
  }

  AxisLabels run() && {
    const std::int64_t rank = call_.size() == 0 ? 0 : call_.rank();
    if (call_.op.pointwise || is({"Identity", "StopGradient"})) {
      broadcast_all(call_.size(), 0);
    } else if (is({"Expand"})) {
      broadcast_all(1, 0);
    } else if (is({"ExpandGradient"})) {
      labels_.inputs[0] = axis_range(0, rank);
      labels_.inputs[1] = labels_.outputs[0] = broadcast_labels(shapes_[0], call_.shape(), 0);
    } else if (is({"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp"})) {
      const Axes axes = list_argument(call_, "axes", 1).value_or(Axes());
      reduce(axes.empty() && !call_.flag("noop_with_empty_axes") ? axis_range(0, rank) : axes);
    } else if (is({"ArgMax", "ArgMin"})) {
      reduce({call_.axis()});
    } else if (is({"Softmax", "LogSoftmax", "ArgSort", "Concat"})) {
      all_but(call_.axis(), kMixed);
    } else if (is({"CumSum", "Recurrence"})) {
      all_but(call_.axis(), kOrdered);
    } else if (is({"Standardize", "StandardizeGradient", "SoftmaxGradient"})) {
      all_but(rank - 1, kMixed);
    } else if (is({"CrossEntropy"})) {
      leading(rank - 1, 2);
    } else if (is({"Random"})) {
      leading(rank, 1);
    } else if (is({"Det", "LogDet", "Cholesky", "Eigh"})) {
      leading(rank - 2, 1);
    } else if (is({"Conv", "ConvTranspose", "MaxPool", "AveragePool"})) {
      leading(is({"Conv", "ConvTranspose"}) ? 1 : 2, 1);
      std::fill(labels_.inputs[0].begin() + 2, labels_.inputs[0].end(), kOrdered);
    } else if (is({"MatMul", "Solve", "TriangularSolve"})) {
      matrices();
    } else if (is({"Transpose"})) {
      transposed();
    } else if (is({"Slice", "SliceGradient"})) {
      sliced(is({"Slice"}) ? 0 : 1);
    } else if (is({"Gather"})) {
      gathered();
    } else if (is({"GatherElements", "ScatterElements"})) {
      indexed();
    }
    return std::move(labels_);
  }

 private:
  static constexpr std::int64_t kMixed = AxisLabels::kMixed;
  static constexpr std::int64_t kOrdered = AxisLabels::kOrdered;

  bool is(std::initializer_list<std::string_view> names) const {
    return std::find(names.begin(), names.end(), call_.op.name) != names.end();
  }

  // The axes of `shape` as those of `whole` that they broadcast to, apart from the last `skipped`.
  static Axes broadcast_labels(const Shape& shape, const Shape& whole, std::int64_t skipped) {
    Axes labels(shape.size(), kMixed);
    const std::int64_t shift = std::ssize(whole) - std::ssize(shape);
    for (std::int64_t axis = 0; axis < std::ssize(shape) - skipped; ++axis) {
      if (shape[axis] != 1 || whole[axis + shift] == 1) labels[axis] = axis + shift;
    }
    return labels;
  }

  void broadcast_all(std::size_t inputs, std::int64_t skipped) {
    for (std::size_t i = 0; i < inputs; ++i) labels_.inputs[i] = broadcast_labels(call_.shape(i), shapes_[0], skipped);
    labels_.outputs[0] = broadcast_labels(shapes_[0], shapes_[0], skipped);
  }

  void reduce(const Axes& axes) {
    if (!is_known(axes)) return;
    const auto reduced = named_axes(call_, axes, call_.rank());
    labels_.inputs[0] = axis_range(0, call_.rank());
    labels_.outputs[0].clear();
    for (std::int64_t axis = 0; axis < call_.rank(); ++axis) {
      if (!reduced[axis] || call_.flag("keepdims")) labels_.outputs[0].push_back(reduced[axis] ? kMixed : axis);
    }
  }

  void all_but(std::int64_t axis, std::int64_t label) {
    Axes labels = axis_range(0, call_.rank());
    labels[axis] = label;
    std::fill(labels_.inputs.begin(), labels_.inputs.end(), labels);
    labels_.outputs[0] = labels;
  }

  void leading(std::int64_t count, std::size_t inputs) {
    for (std::int64_t axis = 0; axis < count; ++axis) {
      for (std::size_t i = 0; i < inputs; ++i) labels_.inputs[i][axis] = axis;
      for (Axes& output : labels_.outputs) output[axis] = axis;
    }
  }

  void matrices() {
    if (call_.rank(0) < 2 || call_.rank(1) < 2) return;
    broadcast_all(2, 2);
    if (!is({"MatMul"})) return;
    const std::int64_t rank = std::ssize(shapes_[0]), row = rank - 2, column = rank - 1, depth = rank;
    const auto end_with = [](Axes& labels, std::int64_t first, std::int64_t second) {
      labels[labels.size() - 2] = first;
      labels.back() = second;
    };
    end_with(labels_.inputs[0], row, depth);
    end_with(labels_.inputs[1], depth, column);
    end_with(labels_.outputs[0], row, column);
  }

  void transposed() {
    const std::int64_t rank = call_.rank();
    labels_.inputs[0] = axis_range(0, rank);
    for (std::int64_t axis = 0; axis < rank; ++axis)
      labels_.outputs[0][axis] =
          call_.has("perm") ? call_.resolve(call_.integers("perm")[axis], rank) : rank - 1 - axis;
  }

  // `x` is the index of the whole value, which the bounds follow.
  void sliced(std::size_t x) {
    const Shape starts = list_argument(call_, "starts", x + 1).value_or(Shape());
    const Shape ends = list_argument(call_, "ends", x + 2).value_or(Shape());
    const Axes axes = list_argument(call_, "axes", x + 3).value_or(axis_range(0, std::ssize(starts)));
    const Shape steps = list_argument(call_, "steps", x + 4).value_or(Shape(starts.size(), 1));
    if (!is_known(axes)) return;
    Axes labels = axis_range(0, call_.rank(x));
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t axis = call_.resolve(axes[i], call_.rank(x));
      const Dim size = call_.shape(x)[axis];
      const Dim past_the_end = is_known(size) ? size : std::numeric_limits<std::int32_t>::max();
      if (starts[i] != 0 || steps[i] != 1 || (ends[i] != size && ends[i] < past_the_end)) labels[axis] = kOrdered;
    }
    labels_.inputs[0] = labels_.inputs[x] = labels_.outputs[0] = labels;
  }

  void gathered() {
    const std::int64_t axis = call_.axis(), count = call_.rank(1);
    labels_.outputs[0] = axis_range(0, std::ssize(shapes_[0]));
    labels_.inputs[1] = axis_range(axis, axis + count);
    for (std::int64_t k = 0; k < call_.rank(); ++k) labels_.inputs[0][k] = k < axis ? k : k + count - 1;
    // Fixed positions tell the elements apart by their order.
    labels_.inputs[0][axis] = known_elements(call_[1]).defined() ? kOrdered : kMixed;
  }

  void indexed() {
    Axes labels = axis_range(0, call_.rank());
    for (std::int64_t axis = 0; axis < call_.rank(); ++axis) {
      if (axis == call_.axis() || !may_equal(call_.shape(0)[axis], call_.shape(1)[axis])) labels[axis] = kMixed;
    }
    std::fill(labels_.inputs.begin(), labels_.inputs.end(), labels);
    labels_.outputs[0] = labels;
    if (is({"GatherElements"})) labels_.inputs[1][call_.axis()] = labels_.outputs[0][call_.axis()] = call_.axis();
  }

  const Call& call_;
  const std::vector<Shape>& shapes_;
  AxisLabels labels_;
};

}  // namespace

AxisLabels label_axes(const Call& call, const std::vector<Shape>& outputs) { return Labeller(call, outputs).run(); }

}  // namespace spool::detail
