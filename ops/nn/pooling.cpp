// Max and average pooling. In every operator here the last input is the image X, which fixes the windows.
#include "nn/pooling.hpp"

#include <cstring>

#include "core/batching.hpp"
#include "cpu/dispatch.hpp"
#include "nn/windows_emit.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool {
namespace detail {
namespace {

enum class Kind { max, average };
enum class Direction { pools, spreads };

const Shape& image_of(const Call& call) { return call.shape(call.size() - 1); }

Window window_of(const Call& call) {
  call.require(is_known(call.integers("kernel_shape")), "the window has a size out of range");
  return {call, image_of(call), call.integers("kernel_shape"), call.flag("ceil_mode")};
}

// For each window along one axis: the first input position that it reads, how many it reads, and how many taps
// fall within the padded input.
struct Span {
  Dim first = 0, count = 0, padded_count = 0;
};

AllocatedVector<Span> spans_along(const Call& call, const Window& w, std::size_t axis) {
  AllocatedVector<Span> spans;
  const Dim step = w.dilations[axis];
  for (Dim o = 0; o < w.output[axis]; ++o) {
    const Dim start = o * w.strides[axis] - w.before[axis];
    const auto taps_before = [&](Dim end) {
      return std::clamp<Dim>((end - start + step - 1) / step, 0, w.kernel[axis]);
    };
    const Dim skipped = taps_before(0);
    spans.push_back(
        {start + skipped * step, taps_before(w.input[axis]) - skipped, taps_before(w.input[axis] + w.after[axis])});
    call.require(spans.back().count > 0, "a window along spatial axis {} holds only padding", axis);
  }
  return spans;
}

struct Tables {
  Tables(const Call& call, const Window& w, bool counts_padding) {
    std::vector<AllocatedVector<Span>> spans;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) spans.push_back(spans_along(call, w, axis));
    const Shape input_steps = contiguous_strides(w.input);
    Shape index(w.rank());
    for (Dim window = 0, windows = product(w.output); window < windows; ++window) {
      double divisor = 1;
      taps.push_back(0);
      for (std::size_t axis = w.rank(); axis-- > 0;) {
        const Span& span = spans[axis][index[axis]];
        const Dim done = std::ssize(taps) - starts.back();
        for (Dim i = starts.back(); i < std::ssize(taps); ++i) taps[i] += span.first * input_steps[axis];
        for (Dim i = done; i < done * span.count; ++i)
          taps.push_back(taps[taps.size() - done] + w.dilations[axis] * input_steps[axis]);
        divisor *= static_cast<double>(counts_padding ? span.padded_count : span.count);
      }
      starts.push_back(std::ssize(taps));
      weights.push_back(1 / divisor);
      for (std::size_t axis = w.rank(); axis-- > 0 && ++index[axis] == w.output[axis];) index[axis] = 0;
    }
  }

  Offsets starts = {0};
  Offsets taps;
  AllocatedVector<double> weights;
};

Kernel bind(const Call& call, Kind kind, Direction direction) {
  const Window w = window_of(call);
  const ImageKernels& tuned = image_kernels(call.dtype());
  const bool spreads = direction == Direction::spreads;
  const PoolLoop loop = kind == Kind::max ? (spreads ? tuned.max_pool_gradient : tuned.max_pool)
                                          : (spreads ? tuned.average_pool_gradient : tuned.average_pool);
  const std::int64_t planes = product(image_of(call), 0, 2), inputs = product(w.input), windows = product(w.output);
  const auto width = static_cast<std::int64_t>(size_of(call.dtype()));
  const bool long_sums =
      call.dtype() == float32 &&
      (spreads ? max_readers(w) > kMaxPlainTerms : kind == Kind::average && product(w.kernel) > kMaxPlainTerms);
  const std::size_t task_bytes = align_up(((long_sums && spreads ? 3 : 2) * inputs + windows) * tuned.lanes * width);
  const int tasks = task_count(4 * planes * inputs, planes / tuned.lanes);
  const auto run = [=, tables = Tables(call, w, kind == Kind::average && call.flag("count_include_pad")),
                    keys = call.size() - 1, lanes = tuned.lanes](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      const Share mine = share(planes, tasks, task, lanes);
      const std::int64_t skipped = mine.begin * width;
      loop({mine.end - mine.begin, inputs, windows, tables.starts.data(), tables.taps.data(), tables.weights.data(),
            buffers.in<std::byte>(0) + skipped * (spreads ? windows : inputs),
            kind == Kind::max ? buffers.in<std::byte>(keys) + skipped * inputs : nullptr,
            buffers.out<std::byte>() + skipped * (spreads ? inputs : windows), long_sums},
           buffers.scratch + task * task_bytes);
    });
    return Fault();
  };
  return {run, task_bytes * tasks};
}

Types infer(const Call& call, Direction direction) {
  const Shape& image = image_of(call);
  const Shape output = window_of(call).output;
  const Shape pooled = concatenated(part(image, 0, 2), output);
  const Shape& expected = direction == Direction::spreads ? pooled : image;
  call.require(may_equal(call.shape(0), expected), "input 0 has shape {}, but must have {}", call.shape(0), expected);
  return {{call.dtype(), direction == Direction::spreads ? image : pooled}};
}

AxisLabels pooling_axes(const Call& call, const Types& outputs) { return label_image(call, outputs, 2); }

template <Direction Way>
std::vector<std::vector<std::int64_t>> pooling_sources(const Call& call, std::size_t axis) {
  return window_of(call).sources(axis, Way == Direction::spreads);
}

// `Adjoint` takes the cotangent, and then X if it has two inputs.
template <Name Adjoint>
OpDef pooling(OpDef definition, Kind kind, Direction direction) {
  definition.types = kFloats;
  definition.attrs = window_attrs();
  definition.attrs.push_back(required_attr("kernel_shape", AttrKind::integers));
  definition.attrs.push_back(flag_attr("ceil_mode", false));
  definition.attrs.push_back(kind == Kind::max ? integer_attr("storage_order", 0)
                                               : flag_attr("count_include_pad", false));
  if (kind == Kind::average) definition.shape_only = {1};
  definition.infer = [direction](const Call& call) { return infer(call, direction); };
  definition.execution.bind = [kind, direction](const Call& call, const Types&) { return bind(call, kind, direction); };
  definition.execution.emit = direction == Direction::pools ? (kind == Kind::max ? emit_max_pool : emit_average_pool)
                              : kind == Kind::max           ? emit_max_pool_gradient
                                                            : emit_average_pool_gradient;
  if (kind == Kind::max) definition.derivative.saves_inputs = {static_cast<unsigned>(definition.inputs.min - 1)};
  definition.derivative.vjp = first_input([](const Backward& call) {
    const Vars inputs = {call.cotangent(), call.inputs.back()};
    return builtin<Adjoint>()(std::span(inputs).first(builtin<Adjoint>().inputs.min), call.attrs);
  });
  if (kind == Kind::average || definition.inputs.min == 2) definition.derivative.linear = {0};
  definition.batch = [](const Batched& call) {
    Vars inputs = all_with_batch(call);
    const Var like = inputs[0];
    std::transform(inputs.begin(), inputs.end(), inputs.begin(), merge_front);
    return Vars{split_front(call.op(inputs, call.attrs), like)};
  };
  definition.structure.kind = Structure::pooling;
  if (definition.inputs.min == 1) definition.structure.axes = pooling_axes;
  definition.structure.window =
      direction == Direction::spreads ? pooling_sources<Direction::spreads> : pooling_sources<Direction::pools>;
  return definition;
}

Var pool(const OpDef& definition, const Operand& x, const Shape& window, WindowOptions options) {
  if (options.groups != 1 || !options.output_padding.empty())
    fail("{}: groups and output_padding are only for convolutions", definition.name);
  if (options.strides.empty()) options.strides = window;
  return definition(Vars{var_of(x)}, attrs_from(options, window.size()).with("kernel_shape", window));
}

}  // namespace

Kernel bind_pooling_channels_last(const Call& call) {
  const Window w = window_of(call);
  const bool is_max = is_builtin<"MaxPool">(call.op);
  const std::int64_t images = call.shape()[0], channels = call.shape()[1], inputs = product(w.input),
                     windows = product(w.output);
  const auto position_bytes = channels * static_cast<std::int64_t>(size_of(call.dtype()));
  const int tasks = task_count(images * channels * windows * product(w.kernel), windows);
  return {[=, tables = Tables(call, w, !is_max && call.flag("count_include_pad")),
           loop = image_kernels(call.dtype()).pool_channels_last](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      const Share mine = share(windows, tasks, task);
      for (std::int64_t image = 0; image < images; ++image) {
        const std::byte* x = buffers.in<std::byte>(0) + image * inputs * position_bytes;
        loop({channels, inputs, mine.end - mine.begin, tables.starts.data() + mine.begin, tables.taps.data(),
              tables.weights.data() + mine.begin, x, is_max ? x : nullptr,
              buffers.out<std::byte>() + (image * windows + mine.begin) * position_bytes});
      }
    });
    return Fault();
  }};
}

Kernel bind_pooling_gradient_channels_last(const Call& call) {
  const Window w = window_of(call);
  const bool is_max = is_builtin<"MaxPool">(call.op);
  const std::int64_t images = call.shape()[0], channels = call.shape()[1], inputs = product(w.input),
                     windows = product(w.output);
  const auto position_bytes = channels * static_cast<std::int64_t>(size_of(call.dtype()));
  const int tasks = task_count(images * channels * windows * product(w.kernel), images);
  return {[=, tables = Tables(call, w, !is_max && call.flag("count_include_pad")),
           loop = image_kernels(call.dtype()).spread_channels_last](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      const Share mine = share(images, tasks, task);
      for (std::int64_t image = mine.begin; image < mine.end; ++image) {
        const std::int64_t skipped = image * inputs * position_bytes;
        std::memset(buffers.out<std::byte>() + skipped, 0, inputs * position_bytes);
        loop({channels, inputs, windows, tables.starts.data(), tables.taps.data(), tables.weights.data(),
              buffers.in<std::byte>(0) + image * windows * position_bytes,
              is_max ? buffers.in<std::byte>(1) + skipped : nullptr, buffers.out<std::byte>() + skipped});
      }
    });
    return Fault();
  }};
}

Window pooling_windows(const Call& call) {
  Window window = window_of(call);
  for (std::size_t axis = 0; axis < window.rank(); ++axis) spans_along(call, window, axis);
  return window;
}

Dim max_readers(const Window& w) {
  Dim readers = 1;
  for (std::size_t axis = 0; axis < w.rank(); ++axis)
    readers *= std::min({(w.reach(axis) + w.strides[axis] - 1) / w.strides[axis], w.kernel[axis], w.output[axis]});
  return readers;
}

OpList pooling_operators() {
  constexpr Direction pools = Direction::pools, spreads = Direction::spreads;
  return {
      pooling<"MaxPoolGradient">({.name = "MaxPool",
                                  .doc = "The largest element of each window of X [batch, channels, …]. NaN wins.",
                                  .signature = "X"},
                                 Kind::max, pools),
      pooling<"MaxPoolSelect">({.name = "MaxPoolGradient",
                                .doc = "dY sent to the first largest element of each window of X.",
                                .signature = "dY, X",
                                .inputs = {2}},
                               Kind::max, spreads),
      pooling<"MaxPoolGradient">({.name = "MaxPoolSelect",
                                  .doc = "The element of V at the first largest element of each window of X.",
                                  .signature = "V, X",
                                  .inputs = {2}},
                                 Kind::max, pools),
      pooling<"AveragePoolGradient">(
          {.name = "AveragePool", .doc = "The mean of each window of X [batch, channels, …].", .signature = "X"},
          Kind::average, pools),
      pooling<"AveragePool">({.name = "AveragePoolGradient",
                              .doc = "dY spread evenly over each window of X.",
                              .signature = "dY, X",
                              .inputs = {2}},
                             Kind::average, spreads),
  };
}

}  // namespace detail

Var max_pool(const Operand& x, const Shape& window, const WindowOptions& options) {
  return detail::pool(detail::builtin<"MaxPool">(), x, window, options);
}

Var average_pool(const Operand& x, const Shape& window, const WindowOptions& options) {
  return detail::pool(detail::builtin<"AveragePool">(), x, window, options);
}

}  // namespace spool
