#include "nn/windows_emit.hpp"

#include "nn/pooling.hpp"
#include "op/emission.hpp"

namespace spool::detail {
namespace {

using Indices = std::span<const ir::Value>;

// In a contiguous array of that shape.
ir::Value offset_of(ir::Builder& code, Indices indices, const Shape& shape) {
  const Shape strides = contiguous_strides(shape);
  ir::Value offset = code.index(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offset = offset + indices[axis] * strides[axis];
  return offset;
}

// Where one tap of one window falls.
struct TapPlace {
  /// Within a plane of the image.
  ir::Value offset;
  /// Whether it is not in the padding.
  ir::Value inside;
};

// Along one axis, from the start of the padding: the taps lie below `span`, and count from `begin` to just below `end`.
struct TapBounds {
  TapBounds(const Window& w, std::size_t axis, bool padding_counts)
      : span((w.output[axis] - 1) * w.strides[axis] + w.reach(axis)),
        begin(padding_counts ? 0 : w.before[axis]),
        end(w.before[axis] + w.input[axis] + (padding_counts ? w.after[axis] : 0)) {}

  Dim span, begin, end;
};

TapPlace locate_tap(ir::Builder& code, const Window& w, Indices window, Indices tap, bool padding_counts = false) {
  const Shape steps = contiguous_strides(w.input);
  TapPlace place{code.index(0), code.typed(boolean, true)};
  Dim before = 0;
  for (std::size_t axis = 0; axis < w.rank(); ++axis) {
    const TapBounds bounds(w, axis, padding_counts);
    const ir::Value padded = window[axis] * w.strides[axis] + tap[axis] * w.dilations[axis];
    if (bounds.begin > 0) place.inside = place.inside && padded >= bounds.begin;
    if (bounds.span > bounds.end) place.inside = place.inside && padded < bounds.end;
    place.offset = place.offset + padded * steps[axis];
    before += w.before[axis] * steps[axis];
  }
  return {place.offset - before, place.inside};
}

// The three members of the family visit the same products, in different orders.
class ConvolutionEmitter {
 public:
  enum class Over : std::uint8_t { images, filters, channels, windows, taps };
  /// The arrays, as far as the open loops have moved them.
  struct Position {
    ir::Array x, w, y;
    Indices window = {}, tap = {};
  };
  using Body = FunctionRef<void(const Position&)>;

  ConvolutionEmitter(const Emission& call, const Shape& image, const Shape& weights)
      : code_(call.code),
        window_(call, image, part(weights, 2, weights.size())),
        images_(image[0]),
        channels_(weights[1]),
        groups_(channels_ == 0 ? 1 : std::max<Dim>(image[1] / channels_, 1)),
        filters_(weights[0] / groups_) {}

  void emit_output(const Position& start) const {
    emit_sums(start, &Position::y, {Over::images, Over::filters, Over::windows}, &Position::w,
              {Over::channels, Over::taps}, channels_ * product(window_.kernel));
  }

  void emit_weight_gradient(const Position& start) const {
    emit_sums(start, &Position::w, {Over::filters, Over::channels, Over::taps}, &Position::y,
              {Over::images, Over::windows}, images_ * product(window_.output));
  }

  void emit_input_gradient(const Position& start) const {
    const Over order[] = {Over::images, Over::filters, Over::channels, Over::windows, Over::taps};
    nest(order, start, [&](const Position& at) {
      const TapPlace tap = locate_tap(code_, window_, at.window, at.tap);
      code_.when(tap.inside, [&] { at.x[tap.offset] += *at.y * *at.w; });
    });
  }

 private:
  // Each element of `target` is a sum of `terms` products of the image and `factor`.
  void emit_sums(const Position& start, ir::Array Position::*target, std::initializer_list<Over> elements,
                 ir::Array Position::*factor, std::initializer_list<Over> summed, Dim terms) const {
    nest(elements, start, [&](const Position& element) {
      const ir::Sum sum(code_, start.x.dtype(), terms);
      nest(summed, element, [&](const Position& at) {
        // Padding is multiplied like any other zero, so that an infinity meets it as IEEE says.
        const TapPlace tap = locate_tap(code_, window_, at.window, at.tap);
        const ir::Reference pixel = code_.variable("pixel", start.x.dtype(), 0);
        code_.when(tap.inside, [&] { pixel = at.x[tap.offset]; });
        sum.add(pixel * *(at.*factor));
      });
      *(element.*target) = sum.total();
    });
  }

  void nest(std::span<const Over> order, const Position& at, Body body) const {
    if (order.empty()) return body(at);
    const auto inner = [&](const Position& moved) { nest(order.subspan(1), moved, body); };
    switch (order[0]) {
      case Over::images: return over_planes("image", images_, at, groups_ * channels_, 0, groups_ * filters_, inner);
      case Over::filters:
        return over_planes("group", groups_, at, channels_, filters_ * channels_, filters_, [&](const Position& group) {
          over_planes("filter", filters_, group, 0, channels_, 1, inner);
        });
      case Over::channels: return over_planes("channel", channels_, at, 1, 1, 0, inner);
      case Over::windows:
        return for_each_index(code_, "i", window_.output, [&](Indices window) {
          inner({at.x, at.w, at.y + offset_of(code_, window, window_.output), window, at.tap});
        });
      case Over::taps:
        return for_each_index(code_, "k", window_.kernel, [&](Indices tap) {
          inner({at.x, at.w + offset_of(code_, tap, window_.kernel), at.y, at.window, tap});
        });
    }
  }

  // A loop that moves by whole planes of the image, the weights and the output.
  void over_planes(const char* name, Dim count, const Position& at, Dim x_planes, Dim w_planes, Dim y_planes,
                   Body body) const {
    code_.loop(name, count, [&](const ir::Value& i) {
      body({at.x + i * (x_planes * product(window_.input)), at.w + i * (w_planes * product(window_.kernel)),
            at.y + i * (y_planes * product(window_.output)), at.window, at.tap});
    });
  }

  ir::Builder& code_;
  Window window_;
  Dim images_;
  /// In one group.
  Dim channels_;
  Dim groups_;
  Dim filters_;
};

// One window of one plane.
struct Pool {
  const Emission& call;
  const Window& window;
  Indices indices;
  /// Of the plane in an array like the image, and of the window in one like the pooled result.
  ir::Value plane, pooled;

  /// Gives `body` each tap's offset in an array like the image.
  void for_each_tap(ir::Builder::LoopBody body, bool padding_counts = false) const {
    for_each_index(call.code, "k", window.kernel, [&](Indices taps) {
      const TapPlace tap = locate_tap(call.code, window, indices, taps, padding_counts);
      call.code.when(tap.inside, [&] { body(plane + tap.offset); });
    });
  }

  /// The offset of the first largest element, or of the first NaN.
  ir::Value find_largest(const ir::Array& x) const {
    const ir::Reference best = call.code.variable("best", ir::kIndex, -1);
    const ir::Reference largest = call.code.variable("largest", x.dtype(), 0);
    for_each_tap([&](const ir::Value& offset) {
      const ir::Value candidate = named("candidate", x[offset]);
      const ir::Value wins = named("wins", best < 0 || (!(candidate <= largest) && !isnan(largest)));
      best = where(wins, offset, best);
      largest = where(wins, candidate, largest);
    });
    return best;
  }

  /// What an average divides by.
  ir::Value divisor() const {
    const bool padding_counts = call.flag("count_include_pad");
    bool always_whole = true;
    for (std::size_t axis = 0; axis < window.rank(); ++axis) {
      const TapBounds bounds(window, axis, padding_counts);
      always_whole = always_whole && bounds.begin == 0 && bounds.span <= bounds.end;
    }
    if (always_whole) return product(window.kernel);
    const ir::Reference count = call.code.variable("count", ir::kIndex, 0);
    for_each_tap([&](const ir::Value&) { count += 1; }, padding_counts);
    return cast(count, call.dtype());
  }
};

void for_each_pool(const Emission& call, FunctionRef<void(const Pool&)> body) {
  const Window window = pooling_windows(call);
  call.code.loop("plane", product(call.shape(), 0, 2), [&](const ir::Value& plane) {
    for_each_index(call.code, "i", window.output, [&](Indices indices) {
      body({call, window, indices, plane * product(window.input),
            plane * product(window.output) + offset_of(call.code, indices, window.output)});
    });
  });
}

ir::Array cleared_output(const Emission& call) {
  const ir::Array dx = call.output(0, "dx");
  fill(dx, product(call.result_shape()), 0);
  return dx;
}

}  // namespace

void emit_conv(const Emission& call) {
  ConvolutionEmitter(call, call.shape(0), call.shape(1))
      .emit_output({call.input(0, "x"), call.input(1, "w"), call.output(0, "y")});
}

void emit_conv_input_gradient(const Emission& call) {
  ConvolutionEmitter(call, call.shape(2), call.shape(1))
      .emit_input_gradient({cleared_output(call), call.input(1, "w"), call.input(0, "dy")});
}

void emit_conv_weight_gradient(const Emission& call) {
  ConvolutionEmitter(call, call.shape(1), call.shape(2))
      .emit_weight_gradient({call.input(1, "x"), call.output(0, "dw"), call.input(0, "dy")});
}

void emit_max_pool(const Emission& call) {
  const ir::Array x = call.input(call.size() - 1, "x"), values = call.input(0, "values"), y = call.output(0, "y");
  for_each_pool(call, [&](const Pool& pool) { y[pool.pooled] = values[pool.find_largest(x)]; });
}

void emit_max_pool_gradient(const Emission& call) {
  const ir::Array dy = call.input(0, "dy"), x = call.input(1, "x"), dx = cleared_output(call);
  const ir::ScatteredSums sums(dx, product(call.result_shape()), max_readers(pooling_windows(call)));
  for_each_pool(call, [&](const Pool& pool) { sums.add(dx + pool.find_largest(x), dy[pool.pooled]); });
}

void emit_average_pool(const Emission& call) {
  const ir::Array x = call.input(0, "x"), y = call.output(0, "y");
  for_each_pool(call, [&](const Pool& pool) {
    const ir::Sum sum(call.code, call.dtype(), product(pool.window.kernel));
    pool.for_each_tap([&](const ir::Value& offset) { sum.add(x[offset]); });
    const ir::Value divisor = pool.divisor();
    y[pool.pooled] = sum.total() / divisor;
  });
}

void emit_average_pool_gradient(const Emission& call) {
  const ir::Array dy = call.input(0, "dy"), dx = cleared_output(call);
  const ir::ScatteredSums sums(dx, product(call.result_shape()), max_readers(pooling_windows(call)));
  for_each_pool(call, [&](const Pool& pool) {
    const ir::Value divisor = pool.divisor(), share = named("share", dy[pool.pooled] / divisor);
    pool.for_each_tap([&](const ir::Value& offset) { sums.add(dx + offset, share); });
  });
}

}  // namespace spool::detail
