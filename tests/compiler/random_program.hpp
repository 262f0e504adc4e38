// A seeded random program.
#pragma once

#include <random>
#include <spool/spool.hpp>

namespace spool::test {

/// Every value is a matrix of rows × columns, its transpose, or something that broadcasts to one of them.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, Vars inputs) : random_(seed), values_(std::move(inputs)) {}

  Vars run(int steps) {
    for (int step = 0; step < steps; ++step) values_.push_back(next());
    Var total = sum(values_.back());
    for (int term = 0; term < 4; ++term) total += sum(sin(pick()));
    return {total, pick(), pick(), values_.back()};
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  Var pick() {
    return values_[values_.size() - 1 - below(std::min<std::size_t>(values_.size(), below(2) == 0 ? 3 : 99))];
  }

  Var next() {
    const Var a = pick(), b = pick(), c = pick();
    Var whole = expand(a, values_[0].shape());
    const int axis = static_cast<int>(below(2));
    switch (below(20)) {
      case 0: return a + b;
      case 1: return tanh(a * b);
      case 2: return a / (2 + square(b));
      case 3: return max(a, sin(b), c - 1);
      case 4: return where(a > 0.1, cos(b), c);
      case 5: return relu(a - 0.2);
      case 6: return mean(whole, axis, true);
      case 7: return reduce_max(whole, axis, true);
      case 8: return mean(a);
      case 9: return softmax(whole, axis);
      case 10: return reshape(transpose(whole), whole.shape());
      case 11: return transpose(sigmoid(transpose(whole)));
      case 12: return whole[{Range({}, {}, -1), Range(0, 1)}];
      case 13: return concat({whole[Range(1)], whole[Range(0, 1)]});
      case 14: return tanh(matmul(whole, matmul(transpose(whole), whole) * 0.01) + b);
      case 15: return whole;
      case 16: return cumsum(whole, axis) * 0.1;
      // One may be the mean of copies of the other, and then the order of a sum would decide an exact comparison.
      case 17: return atan(a) * cast(b < c + 1e-3, a.dtype());
      case 18: return whole[{0, -1}] * 0.5;
      default: return gelu(-a);
    }
  }

  std::mt19937 random_;
  Vars values_;
};

}  // namespace spool::test
