// Var's brackets, and the functions that are composed of several operators.
#include "setting.hpp"

namespace spool::test {
namespace {

using doctest::Contains;

// Each element is its own row-major position.
Var counting(const Shape& shape) { return reshape(cast(arange(ones(shape).size()), float64), shape); }

}  // namespace

TEST_SUITE("indexing") {
  TEST_CASE("the columns of a matrix join up again") {
    for (const std::int64_t rows : {0, 1, 37}) {
      const Var x = counting({rows, 8}), upward = x[Range({}, {}, -1)];
      for (const Var& whole : {x, upward, cast(x, int32), transpose(counting({8, rows}))})
        CHECK(concat(split(whole, 8, 1), 1).to_vector() == whole.to_vector());
    }
  }

  TEST_CASE("a position drops its axis, and a range keeps it") {
    const Var x = counting({3, 4});
    CHECK(disparity(x[1], {{4}, {4, 5, 6, 7}}) == "");
    CHECK(disparity(x[{-1, -2}], {{}, {10}}) == "");
    CHECK(disparity(x[{all, 0}], {{3}, {0, 4, 8}}) == "");
    CHECK(disparity(x[{Range(1, 2), Range(1, -1)}], {{1, 2}, {5, 6}}) == "");
    CHECK(disparity(x[{Range({}, {}, -2), Range(-99, 99, 3)}], {{2, 2}, {8, 11, 0, 3}}) == "");
    CHECK(disparity(x[{0, Range(2, {}, -1)}], {{3}, {2, 1, 0}}) == "");
    CHECK(disparity(x[Range(2, 1)], {{0, 4}}) == "");
  }

  TEST_CASE("an ellipsis, a new axis and a tensor of positions") {
    const Var x = counting({2, 2, 3});
    CHECK(disparity(x[{ellipsis, 1}], {{2, 2}, {1, 4, 7, 10}}) == "");
    CHECK(disparity(x[{1, new_axis, ellipsis, 2, new_axis}], {{1, 2, 1}, {8, 11}}) == "");
    CHECK(disparity(x[{0, ellipsis, 1, 2}], {{}, {5}}) == "");
    CHECK(disparity(x[{1, matrix<std::int64_t>({{-1, 0}, {0, 0}}), 2}], {{2, 2}, {11, 8, 8, 8}}) == "");
  }

  TEST_CASE("gradients return to where the elements came from, with named sizes too") {
    const Function f = derivative([](X x) {
      return x[{-1, tensor<std::int32_t>({2, 2, 0})}] + x[{Range({}, {}, -1), 1}][1];
    });
    const Line expected = {0, 3, 0, 1, 0, 2};
    CHECK(differs(f(counting({2, 3})), expected) == "");
    CHECK(differs(trace(f, {{"x", float64, {"rows", "columns"}}})(counting({2, 3})), expected) == "");
  }

  TEST_CASE("bad indices are refused") {
    const Var x = counting({3, 4});
    const Var some = tensor<std::int64_t>({0, 1});
    CHECK(error_of([&] { x[3]; }) == Contains("index 3 is out of range"));
    CHECK(error_of([&] { x[{0, -5}]; }) == Contains("index -5 is out of range"));
    CHECK(error_of([&] { x[{0, 0, 0}]; }) == Contains("too many"));
    CHECK(error_of([&] { x[{ellipsis, ellipsis}]; }) == Contains("one ellipsis"));
    CHECK(error_of([&] { x[{some, some}]; }) == Contains("gather_elements"));
    CHECK(error_of([&] { x[Range(0, 1, 0)]; }) == Contains("step"));
    CHECK(error_of([&] { x[x]; }) == Contains("float64"));
  }

  TEST_CASE("stack, eye, squeeze, split, sort and variance") {
    const Var x = counting({2, 2});
    CHECK(disparity(stack({x[0], x[1]}, -1), {{2, 2}, {0, 2, 1, 3}}) == "");
    CHECK(disparity(eye(2), {{2, 2}, {1, 0, 0, 1}}) == "");
    CHECK(disparity(squeeze(counting({1, 2, 1})), {{2}, {0, 1}}) == "");
    CHECK(disparity(split(counting({3}), {1, 2})[1], {{2}, {1, 2}}) == "");
    CHECK(disparity(sort(x, 0, true), {{2, 2}, {2, 3, 0, 1}}) == "");
    CHECK(disparity(variance(x), {{}, {1.25}}) == "");
    CHECK(disparity(variance(x + 1e9, 0, true, 1), {{1, 2}, {2, 2}}) == "");
  }
}

}  // namespace spool::test
