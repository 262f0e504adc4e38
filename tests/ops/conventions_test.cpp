// Ties, empty tensors, long sums, integers, and shapes that arrive at run time.
#include "setting.hpp"

namespace spool::test {
namespace {

using doctest::Contains;

template <class T>
void check_integers(bool compiled) {
  constexpr T kMin = std::numeric_limits<T>::min(), kMax = std::numeric_limits<T>::max();
  using Values = std::vector<T>;
  const auto result = [&](const char* op, const std::vector<Values>& arguments) {
    Vars vars;
    for (const Values& values : arguments) vars.emplace_back(tensor<T>(values));
    return Setting{dtype_of<T>, compiled}.call(applied(op), vars)[0].template to_vector<T>();
  };
  CHECK(result("Add", {{kMax, kMin}, {1, -1}}) == Values{kMin, kMax});
  CHECK(result("Sub", {{kMin, 0}, {1, kMin}}) == Values{kMax, kMin});
  CHECK(result("Mul", {{kMax, kMin}, {2, -1}}) == Values{-2, kMin});
  CHECK(result("Neg", {{kMin}}) == Values{kMin});
  CHECK(result("Abs", {{kMin, -kMax}}) == Values{kMin, kMax});
  CHECK(result("Square", {{kMax}}) == Values{1});
  CHECK(result("Cube", {{kMax, kMin}}) == Values{kMax, 0});
  CHECK(result("CubeGradient", {{2}, {kMax}}) == Values{6});
  CHECK(result("Pow", {{2, 2, -1, 2}, {8 * sizeof(T) - 1, 8 * sizeof(T), -3, -1}}) == Values{kMin, 0, -1, 0});
  CHECK(result("ReduceSum", {{kMax, 2}}) == Values{kMin + 1});
  CHECK(result("ReduceProd", {{kMax, 2}}) == Values{-2});
  CHECK(result("CumSum", {{kMax, 1, -1}}) == Values{kMax, kMin, kMax});
  CHECK(result("MatMul", {{kMax, 1}, {2, 5}}) == Values{3});
  CHECK(result("Div", {{7, -7, 7, -7, kMin}, {2, 2, -2, -2, -1}}) == Values{3, -3, -3, 3, kMin});
  CHECK(result("ReduceMean", {{-3, -4}}) == Values{-3});
  // Neighbours that a double cannot tell apart.
  CHECK(result("Max", {{kMax - 1}, {kMax}}) == Values{kMax});
  CHECK(result("ReduceMin", {{kMax, kMax - 1}}) == Values{kMax - 1});
  CHECK(result("ArgMax", {{kMax - 1, kMax}}) == Values{1});
  CHECK(result("Equal", {{kMax - 1}, {kMax}}) == Values{0});
  CHECK(error_of([&] { result("Div", {{1, 2}, {1, 0}}); }) == Contains("division by zero"));
  CHECK(error_of([&] { result("Div", {{1, 2}, {0}}); }) == Contains("Div"));
  CHECK(error_of([&] { result("Pow", {{0}, {-1}}); }) == Contains("Pow"));
  CHECK(error_of([&] { result("ReduceMean", {Values()}); }) == Contains("ReduceMean"));
}

Array int64s(const Line& values) { return vector_of(values).as(int64); }

}  // namespace

TEST_SUITE("conventions") {
  TEST_CASE("Max and Min give every tied input the whole gradient, unless told otherwise") {
    for_each_width([](const Setting& s, const Same& same) {
      CHECK(disparity(s.gradient([](X x) { return max(x, x); }, same(3)), same(2)) == "");
      CHECK(disparity(s.tangent([](X x) { return min(x, x); }, same(3)), same(2)) == "");
      const std::pair<Attrs, Line> rules[] = {{{}, {0, 1, 1}},
                                              {{{"ties", "all"}}, {0, 1, 1}},
                                              {{{"ties", "split"}}, {0, 0.5, 0.5}},
                                              {{{"ties", "first"}}, {0, 1, 0}}};
      for (const auto& rule : rules) {
        for (const std::string op : {"Max", "Min"}) {
          const Array loser = same(op == "Max" ? -1 : 1), winner = same(0);
          const Vars masks = s.run(applied(op + "Gradient", rule.first, 3), {winner, same(1), loser, winner, winner});
          for (std::size_t i = 0; i < 3; ++i) {
            CHECK(disparity(s.value(derivative(applied(op, rule.first), i), {loser, winner, winner}),
                            same(rule.second[i])) == "");
            CHECK(disparity(masks[i], same(rule.second[i])) == "");
          }
        }
      }
    });
  }

  TEST_CASE("MaxGradient and MinGradient mask and sum integers too") {
    for (const DType dtype : {int32, int64}) {
      for (const char* op : {"MaxGradient", "MinGradient"}) {
        const Vars masks = Setting{dtype, false}.run(
            applied(op, {}, 2), {vector_of({2, 2, 5}), vector_of({1, 10, 100}), vector_of({2, 1, 5}), vector_of({2})});
        CHECK(differs(masks[0], {1, 0, 100}) == "");
        CHECK(differs(masks[1], {11}) == "");
      }
    }
  }

  TEST_CASE("ReduceMax and ReduceMin split the gradient among ties, unless told otherwise") {
    const std::pair<Attrs, Line> rules[] = {
        {{}, {0, 0.5, 0.5, 0}}, {{{"ties", "all"}}, {0, 1, 1, 0}}, {{{"ties", "first"}}, {0, 1, 0, 0}}};
    for_each_setting([&](const Setting& s) {
      for (const auto& rule : rules) {
        CHECK(differs(s.gradient(applied("ReduceMax", rule.first), Array{{2, 2}, {1, 3, 3, 2}}), rule.second) == "");
        CHECK(differs(s.gradient(applied("ReduceMin", rule.first), Array{{2, 2}, {3, 1, 1, 2}}), rule.second) == "");
        CHECK(differs(s.tangent(applied("ReduceMin", rule.first), Array{{2, 2}, {3, 1, 1, 2}}), {total(rule.second)}) ==
              "");
      }
    });
  }

  TEST_CASE("the first of tied elements wins an arg-extreme, a sort and a pool") {
    for_each_setting([](const Setting& s) {
      const Array x{{1, 1, 4}, {3, 1, 3, 1}};
      CHECK(differs(s.value(applied("ArgMax"), x), {0}) == "");
      CHECK(differs(s.value(applied("ArgMin"), x), {1}) == "");
      CHECK(differs(s.value([](X v) { return argsort(v, -1, true); }, x), {0, 2, 1, 3}) == "");
      CHECK(differs(s.gradient([](X v) { return max_pool(v, {4}); }, x), {1, 0, 0, 0}) == "");
    });
  }

  TEST_CASE("a size of 0 is an ordinary size, but has no extreme") {
    for_each_setting([](const Setting& s) {
      const Array empty{{0, 2}};
      const std::pair<const char*, double> identities[] = {
          {"ReduceSum", 0}, {"ReduceProd", 1}, {"ReduceL2", 0}, {"ReduceLogSumExp", -kInf}, {"ReduceMean", kNaN}};
      for (const auto& identity : identities) {
        CHECK(disparity(s.value(applied(identity.first), empty), {{1, 1}, {identity.second}}) == "");
        CHECK(disparity(s.gradient(applied(identity.first), empty), empty) == "");
      }
      const Arrays to_nothing = {{{1, 2}, {1, 2}}, int64s({0, 2})};
      CHECK(disparity(s.value(applied("Expand"), to_nothing), empty) == "");
      CHECK(differs(s.gradient(applied("Expand"), to_nothing), {0, 0}) == "");
      CHECK(disparity(s.value(applied("Reshape"), {empty, int64s({3, 0})}), {{3, 0}}) == "");
      CHECK(differs(s.value(det, Array{{0, 0}}), {1}) == "");
      for (const char* op : {"ReduceMax", "ReduceMin"})
        CHECK(error_of([&] { s.value(applied(op), empty); }) == Contains(op));
      for (const char* op : {"ArgMax", "ArgMin"})
        CHECK(error_of([&] { s.value(applied(op, {{"axis", 0}}), empty); }) == Contains(op));
    });
  }

  TEST_CASE("a negative pad crops before the margins repeat what is left") {
    for_each_setting([](const Setting& s) {
      const auto padded = [&](std::int64_t before, std::int64_t after, Padding mode) {
        return s.value([&](X x) { return pad(x, {before}, {after}, mode, 9); }, vector_of({0, 1, 2, 3}));
      };
      CHECK(differs(padded(-1, 2, Padding::wrap), {1, 2, 3, 1, 2}) == "");
      CHECK(differs(padded(3, -2, Padding::wrap), {1, 0, 1, 0, 1}) == "");
      CHECK(differs(padded(-2, 3, Padding::reflect), {2, 3, 2, 3, 2}) == "");
      CHECK(differs(padded(2, -3, Padding::reflect), {0, 0, 0}) == "");
      CHECK(differs(padded(-3, 1, Padding::edge), {3, 3}) == "");
      CHECK(differs(padded(1, -2, Padding::constant), {9, 0, 1}) == "");
      for (const Padding mode : {Padding::edge, Padding::reflect, Padding::wrap}) {
        CHECK(padded(-2, -2, mode).shape() == Shape{0});
        CHECK(error_of([&] { padded(-4, 1, mode); }) == Contains("no elements left"));
      }
    });
  }

  TEST_CASE("long float32 sums stay accurate along every axis") {
    // Adding these one by one in float32 is wrong by 1%.
    constexpr std::int64_t kLength = 1 << 20;
    const double term = 0.1F;
    const std::pair<Shape, int> layouts[] = {
        {{kLength}, 0}, {{2, kLength}, 1}, {{kLength, 3}, 0}, {{2, kLength, 2}, 1}};
    for (const auto& layout : layouts) {
      const int axis = layout.second;
      const Var x = full(layout.first, term);
      const Function sums = [axis](X v) {
        const Var unit = ones(with(v.shape(), axis, 1)).to(v.device());
        const Var by_broadcast = gradients_of([&](X bias) { return bias * v; }, {unit})[0];
        return Vars{sum(v, axis) / kLength,
                    mean(v, axis),
                    square(norm(v, axis)) / (kLength * 0.1F),
                    by_broadcast / kLength,
                    slice(cumsum(v, axis), axis, -1, kLength) / kLength,
                    mean(v),
                    mean(transpose(v), v.rank() - 1 - axis)};
      };
      for (const int count : venue().threads) {
        const Threads threads(count);
        for (const bool compiled : venue().compiled) {
          INFO(to_string(layout.first), ", threads: ", count, ", compiled: ", compiled);
          for (const Var& y : Setting{float32, compiled}.call(sums, {x}))
            CHECK(disparity(y / term, filled_with(y.shape(), 1), 1e-6) == "");
        }
      }
    }
  }

  TEST_CASE("integers wrap, and their division truncates and refuses zero") {
    for (const bool compiled : venue().compiled) {
      check_integers<std::int32_t>(compiled);
      check_integers<std::int64_t>(compiled);
    }
  }

  TEST_CASE("a cast truncates and saturates, and carries gradients between floats") {
    for_each_setting([](const Setting& s) {
      const Array x = vector_of({-1.9, 1.9, 1e30, -kInf, kNaN, 0});
      CHECK(differs(s.value([](X v) { return cast(v, int32); }, x), {-1, 1, 0x1p31 - 1, -0x1p31, 0, 0}) == "");
      CHECK(differs(s.value([](X v) { return cast(v, int64); }, x), {-1, 1, 0x1p63, -0x1p63, 0, 0}) == "");
      CHECK(differs(s.value([](X v) { return cast(v, boolean); }, x), {1, 1, 1, 1, 1, 0}) == "");
      const Function other = [](X v) { return square(cast(v, v.dtype() == float32 ? float64 : float32)); };
      CHECK(disparity(s.run(derivative(other), vector_of({3})), {full({1}, 6, s.dtype)}, 0) == "");
    });
  }

  TEST_CASE("the gradient for a value that the output does not depend on is zero") {
    for_each_width([](const Setting& s, const Same& same) {
      const Arrays x = {same(kNaN), same(2)};
      CHECK(disparity(s.gradient([](X, X b) { return b * b; }, x), same(0)) == "");
      CHECK(disparity(s.gradient([](X a, X b) { return where(a < b, b, -b); }, x), same(0)) == "");
      CHECK(disparity(s.gradient([](X a, X b) { return stop_gradient(a) * b; }, x), same(0)) == "");
    });
  }

  TEST_CASE("one graph serves whatever axes and bounds arrive at run time") {
    for_each_setting([](const Setting& s) {
      const Array x{{2, 3}, {1, 2, 3, 4, 5, 6}};
      const auto graph_of = [&](const Function& f, std::size_t lists) -> Function {
        std::vector<Port> ports = {{"x", s.dtype, {2, 3}}};
        for (std::size_t i = 0; i < lists; ++i) ports.push_back({fmt::format("list{}", i), int64, {1}});
        const Function replay = [graph = trace(f, ports)](const Vars& arguments) { return graph(arguments); };
        return s.compiled ? compile(replay) : replay;
      };
      const Setting direct{s.dtype, false};
      const Function product = graph_of(applied("ReduceProd", {{"keepdims", false}}), 1),
                     slope = graph_of(derivative(product), 1);
      CHECK(differs(direct.value(product, {x, int64s({0})}), {4, 10, 18}) == "");
      CHECK(differs(direct.value(product, {x, int64s({-1})}), {6, 120}) == "");
      CHECK(differs(direct.value(slope, {x, int64s({0})}), {4, 5, 6, 1, 2, 3}) == "");
      CHECK(differs(direct.value(slope, {x, int64s({1})}), {6, 3, 2, 30, 24, 20}) == "");
      CHECK(error_of([&] { direct.value(product, {x, int64s({2})}); }) == Contains("ReduceProd"));
      const Function cut = graph_of(applied("Slice"), 4);
      CHECK(differs(direct.value(cut, {x, int64s({1}), int64s({99}), int64s({0}), int64s({1})}), {4, 5, 6}) == "");
      CHECK(differs(direct.value(cut, {x, int64s({-1}), int64s({-99}), int64s({1}), int64s({-2})}), {3, 1, 6, 4}) ==
            "");
      CHECK(error_of([&] {
              direct.value(cut, {x, int64s({0}), int64s({1}), int64s({0}), int64s({0})});
            }) == Contains("Slice"));
    });
  }

  TEST_CASE("a bad element is refused with the name of the user's operator") {
    for_each_setting([](const Setting& s) {
      const Array singular{{2, 2}, {1, 2, 2, 4}};
      const auto check_refused = [&](const char* op, In arguments, const char* cause) {
        const doctest::String message = error_of([&] { s.value(applied(op), arguments); });
        CHECK(message == Contains(op));
        CHECK(message == Contains(cause));
      };
      check_refused("Expand", {singular, int64s({-2, 2})}, "-2");
      check_refused("Reshape", {singular, int64s({-1, -1})}, "-1");
      check_refused("Gather", {singular, int64s({7})}, "7");
      check_refused("Gather", {singular, int64s({-3})}, "-3");
      check_refused("ScatterElements", {vector_of({1, 2}), int64s({7}), vector_of({1})}, "7");
      check_refused("SoftmaxCrossEntropyLoss", {singular, int64s({0, 7})}, "7");
      check_refused("Solve", {singular, singular}, "singular");
      check_refused("Inverse", singular, "singular");
      check_refused("Cholesky", Array{{2, 2}, {1, 2, 2, 1}}, "positive definite");
    });
  }
}

}  // namespace spool::test
