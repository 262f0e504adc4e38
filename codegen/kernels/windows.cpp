// Convolution and pooling, as direct loops over any number of spatial axes.
#include "kernels/procedure.hpp"
#include "nn/pooling.hpp"

namespace spool::detail::c99 {
namespace {

// A loop for each spatial axis, which moves a pointer to a contiguous array of that shape.
Strings spatial_loops(Nest& nest, std::string_view stem, const Shape& shape, Pointer* moved = nullptr) {
  const Shape strides = contiguous_strides(shape);
  Strings indices;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    indices.push_back(nest.loop(text("{}{}", stem, axis), shape[axis]));
    if (moved) *moved = moved->plus(indices.back(), strides[axis]);
  }
  return indices;
}

// Where one tap of one window falls.
struct Tap {
  /// Within a plane of the image.
  Pointer place;
  /// The condition that it is not in the padding. Empty if it never is.
  std::string inside;
};

// With `padding_counts`, only a tap beyond the trailing padding is outside.
Tap locate_tap(const Window& w, const Strings& window, const Strings& tap, Pointer plane, bool padding_counts = false) {
  const Shape steps = contiguous_strides(w.input);
  Strings conditions;
  for (std::size_t axis = 0; axis < w.rank(); ++axis) {
    const Dim span = countable((w.output[axis] - 1) * w.strides[axis] + w.reach(axis));
    countable(span * steps[axis]);
    const Dim end = w.before[axis] + w.input[axis] + (padding_counts ? w.after[axis] : 0);
    const auto moved = [&](const Pointer& start, std::int64_t step) {
      return start.plus(window[axis], w.strides[axis] * step).plus(tap[axis], w.dilations[axis] * step);
    };
    const std::string padded = moved({}, 1).position();
    if (w.before[axis] > 0 && !padding_counts) conditions.push_back(text("{} >= {}", padded, w.before[axis]));
    if (span > end) conditions.push_back(text("{} < {}", padded, end));
    plane = moved(plane, steps[axis]).plus(-w.before[axis] * steps[axis]);
  }
  return {plane, join(conditions, " && ")};
}

// The three members of the family visit the same products, in different orders.
class ConvolutionWriter {
 public:
  ConvolutionWriter(Procedure& code, const Call& call, const Shape& image, const Shape& weights, Pointer x, Pointer w,
                    Pointer y)
      : code_(code),
        window_(call, image, part(weights, 2, weights.size())),
        images_(image[0]),
        channels_(weights[1]),
        groups_(channels_ == 0 ? 1 : std::max<Dim>(image[1] / channels_, 1)),
        filters_(weights[0] / groups_),
        x_(std::move(x)),
        w_(std::move(w)),
        y_(std::move(y)) {}

  void write_output() {
    write_sums(y_, {Over::images, Over::filters, Over::windows}, w_, {Over::channels, Over::taps},
               channels_ * product(window_.kernel));
  }

  void write_weight_gradient() {
    write_sums(w_, {Over::filters, Over::channels, Over::taps}, y_, {Over::images, Over::windows},
               images_ * product(window_.output));
  }

  void write_input_gradient() {
    Nest nest(code_);
    for (const Over over : {Over::images, Over::filters, Over::channels, Over::windows, Over::taps}) loop(nest, over);
    const Tap tap = locate_tap(window_, window_indices_, tap_indices_, x_);
    nest.only_if(tap.inside);
    code_.line("{} += {} * {};", *tap.place, *y_, *w_);
  }

 private:
  enum class Over : std::uint8_t { images, filters, channels, windows, taps };

  // Each element of `target` is a sum of `terms` products of the image and `factor`. Both are members, which the loops
  // move.
  void write_sums(const Pointer& target, std::initializer_list<Over> elements, const Pointer& factor,
                  std::initializer_list<Over> summed, Dim terms) {
    Nest outer(code_);
    for (const Over over : elements) loop(outer, over);
    const Sum sum(code_, "sum", target.dtype, terms);
    {
      Nest inner(code_);
      for (const Over over : summed) loop(inner, over);
      sum.add(text("{} * {}", padded_element(), *factor));
    }
    code_.line("{} = {};", *target, sum.total());
  }

  // Moves by whole planes of the image, the weights and the output.
  void move(const std::string& index, Dim x_planes, Dim w_planes, Dim y_planes) {
    x_ = x_.plus(index, x_planes * product(window_.input));
    w_ = w_.plus(index, w_planes * product(window_.kernel));
    y_ = y_.plus(index, y_planes * product(window_.output));
  }
  void loop(Nest& nest, Over over) {
    switch (over) {
      case Over::images: move(nest.loop("image", images_), groups_ * channels_, 0, groups_ * filters_); break;
      case Over::filters:
        move(nest.loop("group", groups_), channels_, filters_ * channels_, filters_);
        move(nest.loop("filter", filters_), 0, channels_, 1);
        break;
      case Over::channels: move(nest.loop("channel", channels_), 1, 1, 0); break;
      case Over::windows: window_indices_ = spatial_loops(nest, "i", window_.output, &y_); break;
      case Over::taps: tap_indices_ = spatial_loops(nest, "k", window_.kernel, &w_); break;
    }
  }

  // Padding is multiplied like any other zero, so that an infinity meets it as IEEE says.
  std::string padded_element() const {
    const Tap tap = locate_tap(window_, window_indices_, tap_indices_, x_);
    if (tap.inside.empty()) return *tap.place;
    code_.line("const bool inside = {};", tap.inside);
    return text("(inside ? {} : 0)", *tap.place);
  }

  Procedure& code_;
  Window window_;
  Dim images_;
  /// In one group.
  Dim channels_;
  Dim groups_;
  Dim filters_;
  Pointer x_, w_, y_;
  Strings window_indices_, tap_indices_;
};

void write_convolution(Procedure& code, const Call& call) {
  const Pointer x = code.input(0, "x"), w = code.input(1, "w"), y = code.output(0, "y");
  ConvolutionWriter(code, call, call.shape(0), call.shape(1), x, w, y).write_output();
}

void write_convolution_input_gradient(Procedure& code, const Call& call) {
  const Pointer dy = code.input(0, "dy"), w = code.input(1, "w"), dx = code.cleared_output("dx");
  ConvolutionWriter(code, call, call.shape(2), call.shape(1), dx, w, dy).write_input_gradient();
}

void write_convolution_weight_gradient(Procedure& code, const Call& call) {
  const Pointer dy = code.input(0, "dy"), x = code.input(1, "x"), dw = code.output(0, "dw");
  ConvolutionWriter(code, call, call.shape(1), call.shape(2), x, dw, dy).write_weight_gradient();
}

// Visits each window of each plane. The last input is the image.
class Pools {
 public:
  Pools(Procedure& code, const Call& call, Pointer& pooled) : code_(code), window_(pooling_windows(call)), nest_(code) {
    plane_ = nest_.loop("plane", product(call.shape(), 0, 2));
    pooled = pooled.plus(plane_, product(window_.output));
    windows_ = spatial_loops(nest_, "i", window_.output, &pooled);
  }

  Dim taps() const { return product(window_.kernel); }

  /// Gives `body` each tap's place in an array like the image.
  template <class Body>
  void each_tap(const Pointer& image, const Body& body, bool padding_counts = false) const {
    Nest nest(code_);
    const Tap tap = locate_tap(window_, windows_, spatial_loops(nest, "k", window_.kernel),
                               image.plus(plane_, product(window_.input)), padding_counts);
    nest.only_if(tap.inside);
    body(tap.place);
  }

  /// Defines `best`, the position of the first largest element or of the first NaN.
  void find_largest(const Pointer& x) const {
    code_.line("int32_t best = 0;");
    code_.line("bool first = true;");
    each_tap(x, [&](const Pointer& place) {
      code_.line("const int32_t tap = {};", place.position());
      code_.line("if (first || (!({0}[tap] <= {0}[best]) && !isnan({0}[best]))) best = tap;", x.name);
      code_.line("first = false;");
    });
  }

  /// What an average divides by.
  std::string divisor(DType dtype, bool padding_counts) const {
    if (locate_tap(window_, windows_, windows_, {}, padding_counts).inside.empty())
      return literal(dtype, static_cast<double>(taps()));
    code_.line("int32_t count = 0;");
    const auto count = [&](const Pointer&) { code_.line("++count;"); };
    each_tap({}, count, padding_counts);
    return text("({})count", type_name(dtype));
  }

 private:
  Procedure& code_;
  Window window_;
  Nest nest_;
  std::string plane_;
  Strings windows_;
};

void write_max_pool(Procedure& code, const Call& call) {
  Pointer values = code.input(0, call.size() == 1 ? "x" : "values"), x = call.size() == 1 ? values : code.input(1, "x"),
          y = code.output(0, "y");
  const Pools pools(code, call, y);
  pools.find_largest(x);
  code.line("{} = {};", *y, *values.plus("best"));
}

void write_max_pool_gradient(Procedure& code, const Call& call) {
  Pointer dy = code.input(0, "dy"), x = code.input(1, "x"), dx = code.cleared_output("dx");
  const ScatteredSums sums(code, dx.dtype, max_readers(pooling_windows(call)));
  const Pools pools(code, call, dy);
  pools.find_largest(x);
  sums.add(dx.plus("best"), *dy);
}

void write_average_pool(Procedure& code, const Call& call) {
  Pointer x = code.input(0, "x"), y = code.output(0, "y");
  const Pools pools(code, call, y);
  const Sum sum(code, "sum", y.dtype, pools.taps());
  pools.each_tap(x, [&](const Pointer& place) { sum.add(*place); });
  code.line("{} = {} / {};", *y, sum.total(), pools.divisor(y.dtype, call.flag("count_include_pad")));
}

void write_average_pool_gradient(Procedure& code, const Call& call) {
  Pointer dy = code.input(0, "dy"), dx = code.cleared_output("dx");
  const ScatteredSums sums(code, dx.dtype, max_readers(pooling_windows(call)));
  const Pools pools(code, call, dy);
  code.line("const {} share = {} / {};", type_name(dx.dtype), *dy,
            pools.divisor(dx.dtype, call.flag("count_include_pad")));
  pools.each_tap(dx, [&](const Pointer& place) { sums.add(place, "share"); });
}

}  // namespace

Rules window_rules() {
  return {{"Conv", write_convolution},
          {"ConvInputGradient", write_convolution_input_gradient},
          {"ConvWeightGradient", write_convolution_weight_gradient},
          {"MaxPool", write_max_pool},
          {"MaxPoolSelect", write_max_pool},
          {"MaxPoolGradient", write_max_pool_gradient},
          {"AveragePool", write_average_pool},
          {"AveragePoolGradient", write_average_pool_gradient}};
}

}  // namespace spool::detail::c99
