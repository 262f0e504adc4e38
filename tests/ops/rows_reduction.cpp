#include <cmath>
#include <numeric>

#include "table.hpp"

namespace spool::test {
namespace {

using Fold = double (*)(const Line&);

double product(const Line& v) { return std::accumulate(v.begin(), v.end(), 1.0, std::multiplies<>()); }
double length(const Line& v) { return std::sqrt(std::inner_product(v.begin(), v.end(), v.begin(), 0.0)); }
double log_sum_exp(const Line& v) {
  return std::log(std::accumulate(v.begin(), v.end(), 0.0, [](double sum, double x) { return sum + std::exp(x); }));
}
double first_largest(const Line& v) { return static_cast<double>(std::max_element(v.begin(), v.end()) - v.begin()); }
double first_smallest(const Line& v) { return static_cast<double>(std::min_element(v.begin(), v.end()) - v.begin()); }
double last_largest(const Line& v) {
  return static_cast<double>(v.size()) - 1 - first_largest(Line(v.rbegin(), v.rend()));
}

// `axes` are ascending and not negative.
Reference folded(Fold fold, const Axes& axes, bool keepdims, std::optional<DType> dtype = {}) {
  return [=](In x) {
    Shape kept = x[0].shape, dropped = kept;
    for (std::size_t i = axes.size(); i-- > 0;) {
      kept[axes[i]] = 1;
      dropped = without(dropped, static_cast<int>(axes[i]));
    }
    return Array{keepdims ? kept : dropped, fold_to(x[0], kept, fold).values, dtype};
  };
}

void add_reduction(Rows& rows, const char* op, const std::function<Var(X, const Over&, bool)>& f, Fold fold) {
  const Input x = data({2, kN, 3}, -1.5, 1.5);
  rows.push_back({op, [f](X v) { return f(v, {0, -1}, false); }, {x}, folded(fold, {0, 2}, false), {{3}}});
  rows.push_back({op, [f](X v) { return f(v, 0, true); }, {x}, folded(fold, {0}, true), {Shape()}});
  rows.push_back(direct(op, {}, {data({2, 3})}, folded(fold, {0, 1}, true)));
  rows.push_back(direct(op, {}, {data({})}, folded(fold, {}, true)));
  rows.push_back(direct(op, {{"keepdims", false}}, {x, integers({-1})}, folded(fold, {2}, false)));
  rows.push_back(direct(op, {}, {x, integers({2, 0})}, folded(fold, {0, 2}, true), {{2, 3}}));
}

template <class Before>
Line stable_order(const Line& v, Before before) {
  std::vector<std::size_t> order(v.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](std::size_t i, std::size_t j) { return before(v[i], v[j]) || (!before(v[j], v[i]) && i < j); });
  return {order.begin(), order.end()};
}
Line ascending(const Line& v) { return stable_order(v, std::less<>()); }
Line descending(const Line& v) { return stable_order(v, std::greater<>()); }

Arrays top_two(In x) {
  const Array order = map_lines(x[0], 1, descending);
  const Array chosen = generate(with(x[0].shape, 1, 2), [&](const Shape& i) { return order(i); });
  return {generate(chosen.shape, [&](const Shape& i) { return x[0](with(i, 1, std::llround(chosen(i)))); }),
          chosen.as(int64)};
}

Line running_sum(Line v) {
  std::partial_sum(v.begin(), v.end(), v.begin());
  return v;
}
Line sum_of_later(Line v) {
  std::exclusive_scan(v.rbegin(), v.rend(), v.rbegin(), 0.0);
  return v;
}
Line running_product(Line v) {
  std::partial_sum(v.begin(), v.end(), v.begin(), std::multiplies<>());
  return v;
}

Reference along(int axis, const std::function<Line(Line)>& f, std::optional<DType> dtype = {}) {
  return [=](In x) { return Array{x[0].shape, map_lines(x[0], axis, f).values, dtype}; };
}

Array recurrence(In x) {
  return generate(x[0].shape, [&](const Shape& i) {
    double y = 0.5;
    for (std::int64_t k = 0; k < i[0]; ++k) y = x[0]({k, i[1]}) * y + x[1]({k, i[1]});
    return y;
  });
}

}  // namespace

Rows reduction_rows() {
  const Input x = data({kN, 4, 2}), small = data({kN, 3}, -1, 1);
  const std::vector<Shape> scalar = {Shape()};
  Rows rows = {
      direct("ReduceSum", {{"axes", Shape{1}}}, {data({2, kN, 3})}, folded(total, {1}, true)),
      direct("ReduceSum", {{"noop_with_empty_axes", true}}, {x}, folded(total, {}, true)),
      direct("ReduceProd", {{"axes", Shape{0}}}, {data({kN, 2}, 0.25, 0.49)}, folded(product, {0}, true)),
      direct("ReduceL2", {{"axes", Shape{0}}}, {x}, folded(length, {0}, true)),
      direct("ReduceLogSumExp", {{"axes", Shape{0}}}, {x}, folded(log_sum_exp, {0}, true)),
      direct("ArgMax", {}, {x}, folded(first_largest, {2}, true, int64), {{3, 0}}),
      direct("ArgMax", {{"axis", 1}, {"select_last_index", true}}, {x}, folded(last_largest, {1}, true, int64)),
      {"ArgMax", [](X v) { return argmax(v, 1); }, {x}, folded(first_largest, {1}, false, int64), {{3}}},
      {"ArgMin", [](X v) { return argmin(v, -2); }, {x}, folded(first_smallest, {1}, false, int64), {{0, 3}}},
      {"ArgSort", [](X v) { return argsort(v, 0); }, {x}, along(0, ascending, int64), scalar},
      {"ArgSort", [](X v) { return argsort(v, -2, true); }, {x}, along(1, descending, int64)},
      {"TopK", applied("TopK", {{"axis", 1}}, 2), {x, integers({2})}, top_two, {{3, 1}}},
      {"TopK",
       [](X v) {
         const TopK top = top_k(v, 2, 1);
         return Vars{top.values, top.indices};
       },
       {x},
       top_two},
      {"CumSum", [](X v) { return cumsum(v, 0); }, {x}, along(0, running_sum), scalar},
      direct("CumSum", {{"exclusive", true}, {"reverse", true}}, {data({3, kN})}, along(1, sum_of_later)),
      direct("Recurrence", {{"axis", 0}, {"initial", 0.5}}, {small, small}, recurrence, {{4, 3}}),
      {"Recurrence", [](X v) { return cumprod(v); }, {data({kN, 4})}, along(1, running_product), scalar},
  };
  add_reduction(rows, "ReduceSum", sum, total);
  add_reduction(rows, "ReduceMean", mean, average);
  add_reduction(rows, "ReduceProd", prod, product);
  add_reduction(rows, "ReduceL2", norm, length);
  rows.push_back({"NormAtZero",
                  applied("NormAtZero", {}, 2),
                  {positive({kN, 1}), data({kN, 3})},
                  [](In v) -> Arrays {
                    return {v[0], filled_with(v[1].shape, 0)};
                  },
                  {{2, 1}}});
  rows.push_back(direct("NormAtZeroGradient", {}, {data({kN, 1}), positive({kN, 1}), data({kN, 3})},
                        [](In v) { return filled_with(v[2].shape, 0); }, {{kN, 3}}));
  add_reduction(rows, "ReduceLogSumExp", logsumexp, log_sum_exp);
  add_reduction(
      rows, "ReduceMax", [](X v, const Over& over, bool keep) { return reduce_max(v, over, keep, Ties::first); },
      [](const Line& v) { return *std::max_element(v.begin(), v.end()); });
  add_reduction(
      rows, "ReduceMin", [](X v, const Over& over, bool keep) { return reduce_min(v, over, keep); },
      [](const Line& v) { return *std::min_element(v.begin(), v.end()); });
  return rows;
}

}  // namespace spool::test
