// Functions that lose their result to rounding or to range unless they take care. The engine and exported C both run
// them.
#pragma once

#include "setting.hpp"

namespace spool::test {

struct AccuracyCase {
  std::string name;
  Function f;
  Vars arguments;
  /// Of the one result, in row-major order.
  Line expected;
};

/// Long float32 sums. Each result is divided by its true value.
inline std::vector<AccuracyCase> long_sum_cases() {
  constexpr std::int64_t kLength = 1 << 16, kTaps = 700;
  constexpr double kTerm = 0.1F, kTotal = kLength * kTerm;
  const Var terms = full({kLength, 2}, kTerm), places = zeros({kLength, 2}, int64);
  const Var rows = arange(kLength) - arange(kLength) / 2 * 2;
  const auto centre_share = [](const Function& pool, double scale) -> Function {
    return [=](X x) {
      return derivative([&](X v) { return pool(v) * kTerm; })(x)[{0, 0, kTaps - 1}] / (scale * kTerm);
    };
  };
  const Var peaked = cast(reshape(arange(2 * kTaps - 1) == kTaps - 1, {1, 1, -1}), float32);
  return {
      {"scatter_add",
       [](X i, X u) {
         return scatter_add(zeros({2, 2}), i, u) / kTotal;
       },
       {places, terms},
       {1, 1, 0, 0}},
      {"gradient of gather",
       [](X w, X i, X u) { return derivative([&](X table) { return gather(table, i) * u; })(w) / (kTotal / 2); },
       {ones({3, 2}), rows, terms},
       {1, 1, 1, 1, 0, 0}},
      {"average_pool", [](X x) { return average_pool(x, {kLength}) / kTerm; }, {full({1, 2, kLength}, kTerm)}, {1, 1}},
      {"gradient of average_pool",
       centre_share([](X x) { return average_pool(x, {kTaps}, {.strides = {1}}); }, 1),
       {peaked},
       {1}},
      {"gradient of max_pool",
       centre_share([](X x) { return max_pool(x, {kTaps}, {.strides = {1}}); }, kTaps),
       {peaked},
       {1}},
  };
}

/// Layer and batch norm, and their derivatives, of rows that are constant, nearly constant, huge or tiny.
inline std::vector<AccuracyCase> normalization_cases(DType dtype) {
  const bool narrow = dtype == float32;
  const double largest = narrow ? 3e38 : 1.7e308, large = narrow ? 1e20 : 1e200, base = narrow ? 0x1p23 : 0x1p52;
  const auto layer = [](double epsilon) -> Function {
    return [=](X x) { return layer_norm(x, ones({}, x.dtype()), zeros({}, x.dtype()), -1, epsilon); };
  };
  const auto batch = [](double epsilon) -> Function {
    return [=](X x) {
      const Var one = ones({1}, x.dtype());
      return squeeze(batch_norm_training(unsqueeze(x, {1}), one, one - 1, one, one, 0.9, epsilon).output, {1});
    };
  };
  std::vector<AccuracyCase> cases;
  for (const auto& make : {std::function<Function(double)>(layer), std::function<Function(double)>(batch)}) {
    const auto add = [&](const char* name, const Function& f, const Line& x, const Line& expected) {
      cases.push_back({fmt::format("{}, case {}", name, cases.size()), f, {tensor(x).cast(dtype)}, expected});
    };
    const auto gradient = [](const Function& f, double scale) -> Function {
      return [=](X x) { return derivative([&](X v) { return f(v)[0]; })(x) * scale; };
    };
    const auto tangent = [](const Function& f, double scale) -> Function {
      return [=](X x) { return jvp(f, {x}, {cast(arange(4) == 0, x.dtype()) * scale}).tangents[0]; };
    };
    const Function f = make(1e-4);
    for (const double value : {12345.678, largest}) add("constant", f, Line(9, value), Line(9, 0));
    add("constant, gradient", gradient(f, 0.01), Line(4, largest), {0.75, -0.25, -0.25, -0.25});
    add("constant, tangent", tangent(f, 0.01), Line(4, 12345.678), {0.75, -0.25, -0.25, -0.25});
    add("nearly constant", make(0), {base, base + 1, base, base + 1}, {-1, 1, -1, 1});
    for (const double size : {large, largest}) add("huge", f, {-size, size, size, -size}, {-1, 1, 1, -1});
    add("huge, gradient", gradient(f, large), {-large, large, large, -large}, {0.5, 0, 0, -0.5});
    add("huge, tangent", tangent(f, large), {-large, large, large, -large}, {0.5, 0, 0, -0.5});
    add("tiny", make(0), {0, 1e-10 / large}, {-1, 1});
  }
  return cases;
}

}  // namespace spool::test
