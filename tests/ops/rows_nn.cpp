#include <cmath>

#include "table.hpp"
#include "windows.hpp"

namespace spool::test {
namespace {

using I = const Shape&;

constexpr double kEpsilon = 1e-5;

double spread(const Line& line) {
  Line v = line;
  const double centre = average(v);
  for (double& x : v) x = (x - centre) * (x - centre);
  return average(v);
}

Line probabilities(Line v) {
  for (double& x : v) x = std::exp(x);
  const double sum = total(v);
  for (double& x : v) x /= sum;
  return v;
}

Line log_probabilities(const Line& scores) {
  Line v = probabilities(scores);
  for (double& x : v) x = std::log(x);
  return v;
}

Array times(const Array& a, const Array& b) {
  return elementwise({a, b}, [](const Line& v) { return v[0] * v[1]; });
}

Array by_row(const Array& x, double (*fold)(const Line&)) { return fold_to(x, with(x.shape, -1, 1), fold); }

Array softmax_gradient(In x) {
  return elementwise({x[0], x[1], by_row(times(x[0], x[1]), total)},
                     [](const Line& v) { return (v[0] - v[2]) * v[1]; });
}

// The classes are on axis 1.
Array losses(In x) {
  const Array logs = map_lines(x[0], 1, log_probabilities);
  return generate(x[1].shape, [&](Shape i) {
    i.insert(i.begin() + 1, std::llround(x[1](i)));
    return -logs(i);
  });
}

// Label 1 is ignored.
Array weighted_mean_loss(In x) {
  const Array weights =
      elementwise(x[1], [&](const Line& label) { return label[0] == 1 ? 0 : x[2]({std::llround(label[0])}); });
  return {{}, {total(times(losses(x), weights).values) / total(weights.values)}};
}

Array loss_gradient(In x) {
  const Array p = map_lines(x[1], 1, probabilities);
  return generate(p.shape, [&](I i) { return x[0]({i[0]}) * (p(i) - (std::llround(x[2]({i[0]})) == i[1] ? 1 : 0)); });
}

Array normalized(const Array& x, const Array& centre, const Array& variance, const Array& scale = {{}, {1}},
                 const Array& bias = {{}, {0}}) {
  return elementwise({x, centre, variance, scale, bias},
                     [](const Line& v) { return (v[0] - v[1]) / std::sqrt(v[2] + kEpsilon) * v[3] + v[4]; });
}

Array standardized(const Array& x) { return normalized(x, by_row(x, average), by_row(x, spread)); }

Array standardize_gradient(In x) {
  const Array y = standardized(x[1]);
  return elementwise({x[0], by_row(x[0], average), y, by_row(times(x[0], y), average), by_row(x[1], spread)},
                     [](const Line& v) { return (v[0] - v[1] - v[2] * v[3]) / std::sqrt(v[4] + kEpsilon); });
}

// Over every axis but the first.
Array layer_normalized(In x) {
  Shape kept(x[0].shape.size(), 1);
  kept[0] = x[0].shape[0];
  return normalized(x[0], fold_to(x[0], kept, average), fold_to(x[0], kept, spread), x[1],
                    x.size() > 2 ? x[2] : Array{{}, {0}});
}

Array column(const Array& x) { return x.reshaped({x.shape[0], 1}); }

Array batch_normalized(In x) { return normalized(x[0], column(x[3]), column(x[4]), column(x[1]), column(x[2])); }

Arrays batch_norm_step(In x) {
  const auto statistic = [&](const std::function<double(const Line&)>& fold) {
    return fold_to(x[0], column(x[1]).shape, fold).reshaped(x[1].shape);
  };
  const Array centre = statistic(average), variance = statistic(spread);
  const auto blend = [](const Line& v) { return 0.9 * v[0] + 0.1 * v[1]; };
  return {batch_normalized({x[0], x[1], x[2], centre, variance}), elementwise({x[3], centre}, blend),
          elementwise({x[4], variance}, blend)};
}

Rows row_operators() {
  const Input x = data({kN, 4}), wide = data({2, kN}), cube = data({kN, 3, 2}), channel = data({kN}),
              labels = indices({kN}, 0, 4);
  const std::vector<Shape> scalar = {Shape()};
  const std::vector<Input> batch = {data({2, kN, 3}), channel, channel, channel, positive({kN})};
  const Function training = [](const Vars& v) {
    const BatchNormStep step = batch_norm_training(v[0], v[1], v[2], v[3], v[4]);
    return Vars{step.output, step.running_mean, step.running_variance};
  };
  return {
      {"Softmax",
       [](X v) { return softmax(v); },
       {wide},
       [](In v) { return map_lines(v[0], 1, probabilities); },
       scalar},
      {"Softmax",
       [](X v) { return softmax(v, 1); },
       {cube},
       [](In v) { return map_lines(v[0], 1, probabilities); },
       {{3}}},
      {"LogSoftmax",
       [](X v) { return log_softmax(v); },
       {wide},
       [](In v) { return map_lines(v[0], 1, log_probabilities); },
       scalar},
      {"LogSoftmax",
       [](X v) { return log_softmax(v, 0); },
       {cube},
       [](In v) { return map_lines(v[0], 0, log_probabilities); }},
      direct("SoftmaxGradient", {}, {wide, data({2, kN}, 0, 0.5)}, softmax_gradient, {{2, 3}}),
      direct("CrossEntropy", {}, {x, labels}, losses, {{2, 4}}),
      direct("CrossEntropyGradient", {}, {channel, x, labels}, loss_gradient, {{2}}),
      {"SoftmaxCrossEntropyLoss",
       [](X v, X l) { return cross_entropy(v, l); },
       {x, labels},
       [](In v) { return fold_to(losses(v), {}, average); },
       {{2, 4}}},
      {"SoftmaxCrossEntropyLoss",
       [](X v, X l) { return cross_entropy(v, l, Reduction::sum); },
       {x, labels},
       [](In v) { return fold_to(losses(v), {}, total); }},
      {"SoftmaxCrossEntropyLoss",
       [](X v, X l) { return cross_entropy(v, l, Reduction::none); },
       {cube, indices({kN, 2}, 0, 3, int32)},
       losses,
       {{kN}}},
      direct("SoftmaxCrossEntropyLoss", {{"ignore_index", 1}}, {data({7, 4}), indices({7}, 0, 4), positive({4})},
             weighted_mean_loss, {{7, 3}}),
      direct(
          "Standardize", {}, {wide}, [](In v) { return standardized(v[0]); }, scalar),
      direct("StandardizeGradient", {}, {x, x}, standardize_gradient, {{2, 4}}),
      {"LayerNormalization",
       [](X v, X s, X b) { return layer_norm(v, s, b); },
       {wide, channel, channel},
       layer_normalized,
       {{2, 3}}},
      direct("LayerNormalization", {{"axis", 1}}, {cube, data({3, 2})}, layer_normalized, {{2}}),
      {"BatchNormalization",
       [](const Vars& v) { return batch_norm(v[0], v[1], v[2], v[3], v[4]); },
       batch,
       batch_normalized,
       {{2, 3}}},
      {"BatchNormalization", training, batch, batch_norm_step, {{kN}}},
  };
}

Attrs attrs_of(const WindowOptions& options) {
  return {{"strides", options.strides}, {"pads", options.pads}, {"dilations", options.dilations}};
}

Array biased(const Array& y, const Array& bias) {
  return generate(y.shape, [&](I i) { return y(i) + bias({i[1]}); });
}

void add_convolutions(Rows& rows) {
  const WindowOptions options{.strides = {2, 1}, .pads = {1, 0, 0, 1}, .dilations = {1, 2}, .groups = 2};
  const Attrs attrs = attrs_of(options).with("group", 2);
  const Input x = data({kN, 2, 4, 3}, -1, 1), w = data({4, 1, 2, 2}, -1, 1), y = data({kN, 4, 2, 2}, -1, 1);
  const auto forward = [](const WindowOptions& how) {
    return [how](In v) {
      return convolve(v[0], v[1], filled_with(convolved_shape(v[0].shape, v[1].shape, how), 0), how).y;
    };
  };
  const auto transposed = [options](In v) {
    return convolve(filled_with({v[0].shape[0], 2, 4, 3}, 0), v[1], v[0], options).dx;
  };
  WindowOptions widened = options;
  widened.output_padding = {1, 0};
  const Rows added = {
      {"Conv", [options](X a, X b) { return conv(a, b, options); }, {x, w}, forward(options), {{2, 3, 4, 3}}},
      direct("Conv", attrs, {x, w, data({4})}, [=](In v) { return biased(forward(options)(v), v[2]); },
             {x.shape, w.shape, {3}}),
      direct("Conv", {{"auto_pad", "SAME_LOWER"}}, {data({kN, 2, 4}), data({3, 2, 2})}, forward({{1}, {1, 0}, {1}}),
             {{2, 4}}),
      direct("ConvInputGradient", attrs, {y, w, x}, [=](In v) { return convolve(v[2], v[1], v[0], options).dx; },
             {{kN, 4, 2, 3}}),
      direct("ConvWeightGradient", attrs, {y, x, w}, [=](In v) { return convolve(v[1], v[2], v[0], options).dw; },
             {{kN, 4, 2, 3}}),
      {"ConvTranspose",
       [widened](X a, X b) { return conv_transpose(a, b, widened); },
       {y, w},
       transposed,
       {{2, 3, 2, 2}}},
      direct("ConvTranspose", attrs.with("output_padding", Shape{1, 0}), {y, w, data({2})},
             [=](In v) { return biased(transposed(v), v[2]); }, {y.shape, w.shape, {3}}),
  };
  rows.insert(rows.end(), added.begin(), added.end());
}

void add_pools(Rows& rows) {
  const Shape kernel = {2, 2};
  const WindowOptions options{.strides = {2, 1}, .pads = {1, 0, 0, 1}, .dilations = {1, 1}};
  const Attrs attrs = attrs_of(options).with("kernel_shape", kernel);
  const Input x = data({kN, 2, 4, 3}), y = data({kN, 2, 2, 3});
  const auto pooled = [=](Pool kind, const WindowOptions& how) {
    return [=](In v) {
      return pool(kind, v[0], v.back(), filled_with(windowed_shape(v[0].shape, 2, kernel, how), 0), kernel, how).y;
    };
  };
  const auto spread_back = [=](Pool kind) {
    return [=](In v) { return pool(kind, v[1], v[1], v[0], kernel, options).dx; };
  };
  const Rows added = {
      {"MaxPool", [=](X v) { return max_pool(v, kernel, options); }, {x}, pooled(Pool::max, options), {{2, 4, 3}}},
      direct("MaxPool", {{"kernel_shape", kernel}, {"strides", kernel}, {"ceil_mode", true}}, {x},
             pooled(Pool::max, {kernel, {0, 0, 0, 1}, {1, 1}}), {{1, 1, 0, 1}}),
      direct("MaxPool", {{"kernel_shape", kernel}, {"strides", kernel}, {"ceil_mode", true}}, {data({kN, 2, 1, 4})},
             pooled(Pool::max, {kernel, {0, 0, 1, 0}, {1, 1}})),
      direct("MaxPoolGradient", attrs, {y, x}, spread_back(Pool::max), {x.shape}),
      direct("MaxPoolSelect", attrs, {x, x}, pooled(Pool::max, options), {y.shape}),
      {"AveragePool",
       [=](X v) { return average_pool(v, kernel, options); },
       {x},
       pooled(Pool::average, options),
       {{4, 3}}},
      direct("AveragePool", attrs.with("count_include_pad", true), {x}, pooled(Pool::average_with_padding, options)),
      direct("AveragePoolGradient", attrs, {y, x}, spread_back(Pool::average), {x.shape}),
  };
  rows.insert(rows.end(), added.begin(), added.end());
}

}  // namespace

Rows nn_rows() {
  Rows rows = row_operators();
  add_convolutions(rows);
  add_pools(rows);
  return rows;
}

}  // namespace spool::test
