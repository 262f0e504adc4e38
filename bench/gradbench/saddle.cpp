// The saddle point of |x|² - |y|²: a descent in x, around an ascent in y.
#include "descent.hpp"

namespace gradbench {
namespace {

template <class X, class Y>
Y payoff(const Point<X>& x, const Point<Y>& y) {
  return (x[0] * x[0] + x[1] * x[1]) - (y[0] * y[0] + y[1] * y[1]);
}

template <class Mode, class T>
Point<T> best_reply(const Point<T>& x, const Point<double>& start) {
  return argmax<Mode>([&](const auto& y) { return payoff(x, y); }, Point<T>{start[0], start[1]});
}

template <class Outer, class Inner>
struct Saddle {
  static Tensor solve(const Input& input) {
    const Tensor& given = input.tensor("start", 1);
    if (given.size() != 2) throw spool::Error("the field 'start' must have 2 elements");
    const Point<double> start = {given.at({0}), given.at({1})};
    const Point<double> x =
        argmin<Outer>([&](const auto& at) { return payoff(at, best_reply<Inner>(at, start)); }, start);
    const Point<double> y = best_reply<Outer>(x, start);
    return spool::tensor({x[0], x[1], y[0], y[1]});
  }
};

}  // namespace

Module saddle() { return nestings<Saddle>(); }

}  // namespace gradbench
