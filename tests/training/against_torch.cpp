// Optimisers, layers and losses against the numbers that torch_values.py got from PyTorch.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <spool/layers.hpp>
#include <spool/losses.hpp>
#include <spool/optimizers.hpp>
#include <spool/plan.hpp>
#include <spool/schedules.hpp>
#include <spool/tape.hpp>
#include <sstream>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Numbers torch_values(const std::string& name) {
  std::ifstream file(std::filesystem::path(__FILE__).replace_filename("torch_values.txt"));
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name + " ")) continue;
    std::istringstream numbers(line.substr(name.size()));
    return {std::istream_iterator<double>(numbers), {}};
  }
  throw Error("torch_values.txt has no line for " + name);
}

void check_matches(const Vars& results, const std::string& name) {
  Numbers actual;
  for (const Var& result : results) {
    for (const double value : result.to_vector()) actual.push_back(value);
  }
  const Numbers expected = torch_values(name);
  REQUIRE(actual.size() == expected.size());
  CHECK(reduce_max(abs(tensor(actual) - tensor(expected))).item() <= 1e-10);
}

Var wave(std::int64_t phase, const Shape& shape) {
  Tensor values = zeros(shape, float64);
  const Edit<double> elements = values.edit<double>();
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = std::sin(0.37 * i * i + phase);
  return values;
}

using Clip = std::function<Vars(const Vars&)>;

// Every parameter after each of 20 steps.
template <class Kind, class Options>
void check_descent(const std::string& name, const Options& options, const Clip& clip = {},
                   const std::optional<Function>& schedule = {}) {
  for (const bool compiled : {false, true}) {
    INFO(name, ", compiled: ", compiled);
    const Var w = parameter(wave(1, {3})), b = parameter(wave(2, {}));
    Kind optimizer({w, b}, options);
    if (schedule) optimizer.set_schedule(*schedule);
    int traces = 0;
    const Function eager = [&](const Var& x, const Var& y) {
      ++traces;
      Tape tape;
      tape.backward(mean_squared_error(tanh(matmul(x, w) + b), y));
      clip ? optimizer.step(clip(optimizer.take_gradients())) : optimizer.step();
    };
    const Function step = compiled ? compile(eager) : eager;
    Vars path;
    for (int t = 0; t < 20; ++t) {
      step({wave(t, {4, 3}), wave(-t, {4})});
      path.insert(path.end(), {w.value().clone(), b.value().clone()});
    }
    check_matches(path, name);
    CHECK(traces == (compiled ? 1 : 20));
  }
}

// The results, then the gradients for the inputs and the parameters: eagerly, compiled, and as a graph whose first
// axis has a name.
void check_layer(const std::string& name, const Module& model, const Function& forward,
                 const std::vector<Shape>& shapes) {
  Vars inputs;
  std::vector<Port> ports;
  for (const Shape& shape : shapes) {
    inputs.push_back(wave(std::ssize(inputs), shape));
    ports.push_back({fmt::format("x{}", inputs.size()), float64, {shape.begin(), shape.end()}});
    ports.back().shape[0] = "batch";
  }
  int phase = 10;
  for (const Var& entry : model.trainable()) entry.assign(wave(phase++, entry.shape()));
  const auto start = model.snapshot();

  const auto with_all_gradients = [&](const Function& f) -> Function {
    return [&model, f](const Vars& arguments) {
      Tape tape;
      Vars sources;
      for (const Var& argument : arguments) sources.push_back(tape.watch(argument));
      Vars results = f(sources);
      Var loss = scalar(0.0);
      for (std::int64_t i = 0; i < std::ssize(results); ++i) loss += sum(results[i] * wave(20 + i, results[i].shape()));
      for (const Var& entry : model.trainable()) sources.push_back(entry);
      for (const Var& gradient : tape.gradient(loss, sources)) results.push_back(gradient);
      return results;
    };
  };
  const std::map<std::string, Function> ways = {{"eager", with_all_gradients(forward)},
                                                {"compiled", compile(with_all_gradients(forward))},
                                                {"traced", with_all_gradients(trace(forward, ports))}};
  for (const auto& way : ways) {
    INFO(name, ", ", way.first);
    model.restore(start);
    check_matches(way.second(inputs), name);
  }
}

Vars flattened(Recurrence result) {
  result.state.insert(result.state.begin(), result.outputs);
  return result.state;
}

}  // namespace

TEST_CASE("each optimiser follows PyTorch's for 20 steps") {
  check_descent<Sgd>("sgd", SgdOptions{.rate = 0.1, .momentum = 0.9});
  check_descent<Adam>("adam", AdamOptions{.rate = 0.05});
  check_descent<AdamW>("adamw",
                       AdamWOptions{.rate = 0.05, .beta1 = 0.8, .beta2 = 0.95, .epsilon = 1e-3, .weight_decay = 0.2});
  check_descent<RmsProp>("rmsprop", RmsPropOptions{});
  check_descent<RmsProp>("rmsprop_momentum",
                         RmsPropOptions{.rate = 0.02, .alpha = 0.9, .epsilon = 1e-3, .momentum = 0.5});
}

TEST_CASE("clipping and schedules follow PyTorch's") {
  const Clip by_norm = [](const Vars& gradients) { return clip_gradient_norm(gradients, 0.5); };
  const Clip by_value = [](const Vars& gradients) { return clip_gradient_values(gradients, 0.2); };
  check_descent<AdamW>("adamw_norm_cosine", AdamWOptions{.rate = 0.1}, by_norm, warm_up(5, cosine_decay(15, 0.1)));
  check_descent<Sgd>("sgd_values_steps", SgdOptions{.rate = 0.5}, by_value, step_decay(3, 0.7));
}

TEST_CASE("layers and losses match PyTorch's, with their gradients") {
  const Module model({.dtype = float64});
  SUBCASE("Linear") { check_layer("linear", model, Linear(model, 3, 2), {{2, 2, 3}}); }
  SUBCASE("Conv") {
    const Conv layer(model, 2, 4, {2, 3}, {.strides = {1, 2}, .pads = {0, 1}, .dilations = {2, 1}, .groups = 2});
    check_layer("conv", model, layer, {{1, 2, 4, 3}});
  }
  SUBCASE("Embedding") {
    const Embedding layer(model, 4, 2);
    check_layer("embedding", model, [&] { return layer(matrix<std::int64_t>({{3, 0}, {3, 1}})); }, {});
  }
  SUBCASE("LayerNorm") { check_layer("layer_norm", model, LayerNorm(model, 3), {{2, 2, 3}}); }
  SUBCASE("BatchNorm") {
    const BatchNorm layer(model, 3, {.momentum = 0.75});
    const auto train_then_evaluate = [&](const Var& x) {
      model.train();
      const Var trained = layer(x);
      model.eval();
      return Vars{trained, layer(x)};
    };
    check_layer("batch_norm", model, train_then_evaluate, {{2, 3, 2}});
  }
  SUBCASE("Lstm") {
    for (const bool checkpointed : {false, true}) {
      const Module part = model / (checkpointed ? "checkpointed" : "plain");
      const Lstm layer(part, 3, 2, {.checkpoint = checkpointed});
      const auto forward = [&](const Var& x, const Var& hidden, const Var& cell) {
        return flattened(layer(x, {hidden, cell}));
      };
      check_layer("lstm", part, forward, {{2, 5, 3}, {2, 2}, {2, 2}});
    }
  }
  SUBCASE("Gru") {
    for (const std::string name : {"gru", "reversed_gru"}) {
      const Gru layer(model / name, 3, 2, {.reverse = name != "gru"});
      check_layer(name, model / name, [&](const Var& x) { return flattened(layer(x)); }, {{2, 5, 3}});
    }
  }
  SUBCASE("causal attention") {
    check_layer("causal_attention", model, MultiHeadAttention(model, 4, 2, {.causal = true}), {{2, 3, 4}});
  }
  SUBCASE("masked attention") {
    const MultiHeadAttention layer(model, 4, 2);
    const Var mask = tensor<bool>({true, true, false, false, true, true}, {2, 1, 1, 3});
    const auto forward = [&](const Var& x, const Var& memory) { return layer(x, memory, mask); };
    check_layer("masked_attention", model, forward, {{2, 2, 4}, {2, 3, 4}});
  }
  SUBCASE("losses") {
    const auto forward = [](const Var& x, const Var& y) {
      return Vars{mean_squared_error(x, y), mean_absolute_error(x, y, Reduction::sum),
                  huber_loss(x, y, 0.75, Reduction::none), binary_cross_entropy(4 * x, y * y)};
    };
    check_layer("losses", model, forward, {{2, 4}, {2, 4}});
  }
}
