// Plans that keep images with their channels last, against the eager operators.
#include <random>

#include "agreement.hpp"
#include "passes/image_operators.hpp"

namespace spool::test {
namespace {

// A random layer. Its weights are parameters, or else constants.
class Layers {
 public:
  Layers(unsigned seed, DType dtype, bool is_smooth = false)
      : random_(seed), dtype_(dtype), are_parameters_(seed % 4 < 2), is_smooth_(is_smooth) {}

  /// All the weights so far.
  Vars made;

  Var operator()(const Var& x) {
    const int spatial = x.rank() - 2;
    const std::int64_t channels = x.size(1), kind = among({0, 0, 0, 1, 1, 2}), side = among({1, 3, 3, 3, 5});
    const std::int64_t groups = kind == 1 ? channels : kind == 2 && channels % 3 == 0 ? 3 : 1;
    const std::int64_t filters = kind == 1 || among({0, 1}) == 0 ? channels : groups * among({9, 24, 32, 48, 83});
    const std::int64_t dilation = among({1, 1, 1, 2});
    const WindowOptions options{.strides = Shape(spatial, among({1, 1, 1, 2})),
                                .pads = Shape(spatial, dilation * (side / 2) + among({0, 0, 0, 1})),
                                .dilations = Shape(spatial, dilation),
                                .groups = groups};
    Shape sizes(x.rank(), side), per_channel(spatial + 1, 1);
    sizes[0] = per_channel[0] = filters;
    sizes[1] = channels / groups;
    Var y = conv(x, weights(sizes, 0.5 / std::sqrt(sizes[1] * side)), options);
    if (among({0, 1}) == 0) y = y + weights(per_channel);
    if (among({0, 1}) == 0)
      y = batch_norm(y, weights({filters}), weights({filters}), weights({filters}), 1 + square(weights({filters})));
    if (y.shape() == x.shape()) y = among({0, 1}) == 0 ? x + y : y + x;
    const WindowOptions pooling{.pads = Shape(spatial, 1)};
    switch (is_smooth_ ? among({3, 5, 6, 7, 8}) : among({0, 1, 2, 3, 4, 5, 6, 7, 8})) {
      case 0: return relu(y);
      case 1: return clip(y, -0.2, 0.5);
      case 2: return max(min(y, 0.1), 0.3 * weights(per_channel));
      case 3: return y * sigmoid(mean(y, Axes{-1}, true));
      case 4: return max_pool(y, Shape(spatial, 3), pooling);
      case 5: return average_pool(y, Shape(spatial, 2), pooling);
      case 6: return concat({y, tanh(y)[{all, Range(0, 3)}]}, 1);
      case 7: {
        const Var turned = softmax(transpose(y, detail::to_channels_last(y.rank())));
        return transpose(turned, detail::to_channels_first(y.rank())) * weights(per_channel);
      }
      default: return y;
    }
  }

 private:
  std::int64_t among(std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  Var weights(const Shape& shape, double scale = 1) {
    const detail::Scoped untraced(detail::context.top, nullptr);
    const Var values = scale * noise(static_cast<std::int64_t>(random_()), shape, dtype_);
    return made.emplace_back(are_parameters_ ? parameter(values.value()) : values);
  }

  std::mt19937 random_;
  DType dtype_;
  bool are_parameters_, is_smooth_;
};

Vars run_once(const Plan& plan, const Var& x) {
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  REQUIRE(plan.run(workspace, tensors_of({x}), outputs).ok());
  return {outputs.begin(), outputs.end()};
}

}  // namespace

TEST_CASE("random convolutional networks agree between plan and tape") {
  const detail::Scoped poisoned(detail::poison_dead_memory, true);
  const Shape images[] = {{1, 32, 13, 10}, {3, 3, 9, 7}, {2, 48, 6, 17}, {2, 18, 21}, {1, 9, 4, 3, 5}};
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    set_threads(seed % 3 == 0 ? 2 : 1);
    const DType dtype = seed % 7 == 0 ? float64 : float32;
    const Var x = noise(seed, images[seed % 5], dtype);
    const auto network = [&](const Var& image) {
      Layers layer(seed, dtype);
      const Var middle = layer(layer(image));
      return Vars{middle, sum(layer(middle), Axes{0, -1})};
    };
    const Graph graph = trace_on(network, {x});
    const Plan plan = compile(graph, {}, seed % 2 == 0 ? ParameterValues::fixed : ParameterValues::live);
    check_close(run_once(plan, x), graph(Vars{x}), dtype == float32 ? 2e-5 : 1e-12);
  }
  set_threads(1);
}

// In float32, one rounding may tip a ReLU or a maximum, so that type gets only the layers that are smooth.
TEST_CASE("the gradients of random convolutional networks agree between plan and tape") {
  const Shape images[] = {{2, 32, 13, 10}, {3, 3, 9, 7}, {2, 48, 18, 17}, {2, 18, 21}, {1, 9, 4, 3, 5}};
  for (unsigned seed = 0; seed < 80; ++seed) {
    INFO("seed ", seed);
    set_threads(seed % 3 == 0 ? 2 : 1);
    const DType dtype = seed % 2 == 0 ? float64 : float32;
    const auto gradients = [&](const Var& image) {
      Layers layer(4 * seed, dtype, dtype == float32);
      Tape tape;
      const Var x = tape.watch(image), loss = sum(sin(layer(layer(layer(x)))));
      if (seed % 4 < 2) layer.made.push_back(x);
      return tape.gradient(loss, layer.made);
    };
    check_plan(gradients, {noise(seed, images[seed % 5], dtype)}, dtype == float32 ? 2e-4 : 1e-11);
  }
  set_threads(1);
}

// Their images are copied with a gap after each position.
TEST_CASE("layers of 128 channels agree between plan and tape") {
  const detail::Scoped poisoned(detail::poison_dead_memory, true);
  for (const WindowOptions& options : {WindowOptions{.groups = 32},
                                       {.strides = {2, 2}, .pads = {1, 1}},
                                       {.strides = {2, 1}, .pads = {1, 1}, .groups = 8}}) {
    const Var filters = parameter(noise(1, {128, 128 / options.groups, 3, 3}, float64).value());
    const auto value_and_gradients = [&](const Var& image) {
      Tape tape;
      const Var x = tape.watch(image), y = conv(x, filters, options);
      const Vars gradients = tape.gradient(sum(sin(y)), {x, filters});
      return Vars{y, gradients[0], gradients[1]};
    };
    check_plan(value_and_gradients, {noise(2, {2, 128, 5, 6}, float64)}, 1e-11);
  }
}

TEST_CASE("frozen filters are packed once, and never go stale") {
  const Var frozen = parameter(noise(1, {16, 8, 3, 3}).value()), trained = parameter(noise(2, {16, 1, 1}).value());
  const auto gradient = [&](const Var& x) {
    Tape tape;
    return tape.gradient(sum(sin(conv(x, stop_gradient(frozen)) * trained)), {trained});
  };
  const Function compiled = compile(gradient);
  const Vars x = {noise(3, {2, 8, 9, 9})};
  const auto count_traces = [&](int calls, const std::function<void()>& change) {
    int traces = 0;
    for (int call = 0; call < calls; ++call) {
      change();
      check_close(compiled(x), gradient(x[0]));
      traces += last_compiled_call().traced ? 1 : 0;
    }
    return traces;
  };
  CHECK(count_traces(20, [&] { trained.assign(trained * 0.9); }) == 1);
  CHECK(count_traces(1, [&] { frozen.assign(frozen * 0.9); }) == 1);
  // Filters that keep changing are read afresh instead.
  CHECK(count_traces(20, [&] { frozen.assign(frozen * 0.9); }) == 1);
}

TEST_CASE("a residual block with fixed weights is two convolutions, and keeps an infinity in its windows") {
  const Var w = parameter(noise(1, {64, 64, 3, 3}, float32).value()),
            gain = parameter(noise(2, {64, 1, 1}, float32).value());
  const auto block = [&](const Var& x) {
    const Var inner = relu(conv(x, w, {.pads = {1, 1}}) * gain);
    return clip(conv(inner, w, {.pads = {1, 1}}) - gain + inner, 0, 1e4);
  };
  const Var x = noise(3, {1, 64, 14, 14}, float32);
  const Plan plan = compile(trace_on(block, {x}), {}, ParameterValues::fixed);
  CHECK(occurrences(plan.describe(), "ConvChannelsLast") == 2);
  CHECK(occurrences(plan.describe(), " -> ") <= 4);
  const Var spoilt = where(x == reduce_max(x), std::numeric_limits<double>::infinity(), x);
  for (const Var& image : {x, spoilt}) check_close(run_once(plan, image), {block(image)}, 2e-5);
}

TEST_CASE("a plan with fixed parameters keeps all their values, and takes no others") {
  const Var w = parameter(noise(1, {8, 8, 1}).value()), m = parameter(noise(2, {9, 9}).value());
  const auto f = [&](const Var& x) { return matmul(conv(x, w), m); };
  const Var x = noise(3, {1, 8, 9}), before = f(x);
  const Graph graph = trace_on(f, {x});
  const Plan fixed = compile(graph, {}, ParameterValues::fixed), live = compile(graph);
  for (const Var& each : {w, m}) each.assign(2 * each);
  check_close(run_once(fixed, x), {before});
  check_close(run_once(live, x), {4 * before});

  Workspace workspace(fixed);
  std::vector<Tensor> outputs = fixed.make_outputs();
  CHECK(occurrences(fixed.run(workspace, tensors_of({x}), outputs, tensors_of({w, m})).message(), "fixed") == 1);
}

}  // namespace spool::test
