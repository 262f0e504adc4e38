// A seeded random program of small tensors, with loops and branches inside one another.
#pragma once

#include <random>
#include <spool/spool.hpp>

namespace spool::test {

/// Every value is an n × n matrix, a row of one, or a scalar. A subgraph is traced again for its gradient, so each has
/// a seed of its own.
class RandomControl {
 public:
  RandomControl(unsigned seed, Vars inputs, int depth = 0) : random_(seed), values_(std::move(inputs)), depth_(depth) {}

  /// The first input is a matrix. The results are a loss and two other values.
  Vars run(int steps) {
    const Var last = grow(steps);
    return {sum(last) + sum(sin(pick())), pick(), last};
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  Var pick() {
    return values_[values_.size() - 1 - below(std::min<std::size_t>(values_.size(), below(2) == 0 ? 2 : 99))];
  }
  Var as_matrix(const Var& x) const { return expand(x, values_[0].shape()); }

  Var grow(int steps) {
    for (int step = 0; step < steps; ++step) values_.push_back(depth_ < 2 && below(4) == 0 ? control_flow() : plain());
    return values_.back();
  }

  // A function of any arguments, which also captures the values so far, to a matrix.
  std::function<Var(const Vars&)> subprogram() {
    return [seed = static_cast<unsigned>(random_()), captured = values_, depth = depth_ + 1](const Vars& arguments) {
      Vars inputs = captured;
      inputs.insert(inputs.end(), arguments.begin(), arguments.end());
      RandomControl inner(seed, std::move(inputs), depth);
      return inner.as_matrix(tanh(inner.grow(3)));
    };
  }

  Var control_flow() {
    const Var a = as_matrix(pick()), b = as_matrix(pick());
    const auto first = subprogram(), second = subprogram();
    const auto one_result = [](const auto& f) { return [&f](const Vars& x) { return Vars{f(x)}; }; };
    const ScanOptions options{.length = static_cast<std::int64_t>(below(4) * 4), .reverse = below(2) == 0};
    switch (below(5)) {
      case 0: return cond(sum(a) > 0.3, one_result(first), one_result(second), {b})[0];
      case 1: return checkpoint(one_result(first))(Vars{a})[0];
      case 2: return scan(one_result(first), {a}, {}, options).state[0];
      case 3: {
        // The states change places, so neither can simply be overwritten.
        const Scanned scanned = scan([&](const Vars& x) { return Vars{x[1], first(x)}; }, {a, b}, {}, options);
        return scanned.state[0] - scanned.state[1];
      }
      default: {
        const auto step = [&](const Vars& x) { return Vars{first(x), sum(x[0], 0) * x[1]}; };
        const Scanned scanned = scan(step, {a}, {b}, {.reverse = options.reverse});
        return scanned.state[0] + 0.2 * scanned.stacked[0];
      }
    }
  }

  Var plain() {
    const Var a = pick(), b = pick(), c = pick();
    const Var whole = as_matrix(a);
    const Var identity = eye(whole.shape()[0], a.dtype());
    const int axis = static_cast<int>(below(2));
    switch (below(16)) {
      case 0: return a - 0.5 * b;
      case 1: return sin(a * b);
      case 2: return a / (2 + square(b));
      case 3: return where(a > 0.1, cos(b), max(c, -0.7));
      case 4: return mean(whole, axis);
      case 5: return transpose(whole);
      case 6: return tanh(matmul(whole, as_matrix(b)) + c);
      case 7: return softmax(whole, axis);
      case 8: return 0.5 * cumsum(whole, axis);
      case 9: return whole[{-1, 0}];
      case 10: return concat({whole[Range(1)], whole[Range(0, 1)]});
      case 11: return solve(tanh(whole) + 4 * identity, as_matrix(b));
      case 12: return tanh(det(whole + identity));
      case 13: return cholesky(matmul(whole, transpose(whole)) + identity);
      case 14: return gather(whole, cast(sum(b) > 0.2, int64) - 1, axis);
      default: return sigmoid(a) * exp(-square(b));
    }
  }

  std::mt19937 random_;
  Vars values_;
  int depth_;
};

/// The program for a seed, with the gradients of its loss, and arguments for it.
struct RandomControlCase {
  explicit RandomControlCase(unsigned seed)
      : f(value_and_grad([seed](const Vars& inputs) { return RandomControl(seed, inputs).run(6); }, {0, 1, 2})) {
    const std::int64_t n = 1 + seed % 3;
    arguments = {random_normal(seed, {n, n}, float64), random_normal(seed + 1000, {n}, float64),
                 random_normal(seed + 2000, {}, float64)};
  }

  Function f;
  Vars arguments;
};

}  // namespace spool::test
