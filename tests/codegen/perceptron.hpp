// A tiny perceptron, and its Adam step as a graph.
#pragma once

#include <spool/spool.hpp>

namespace spool::testing {

struct TinyPerceptron {
  Var loss(const Var& x, const Var& labels) const { return cross_entropy(last(relu(middle(relu(first(x))))), labels); }

  Graph traced_step() {
    const auto step = [&](const Var& x, const Var& labels) {
      Tape tape;
      Var value = loss(x, labels);
      tape.backward(value);
      optimizer.step();
      return value;
    };
    return trace(step, {{"x", float32, {16, 8}}, {"labels", int64, {16}}}, {"loss"});
  }

  static Vars minibatch(std::int64_t seed) {
    const Var x = random_normal(seed, {16, 8});
    return {x, argmax(slice(x, 1, 0, 4), 1, false)};
  }

  Module model;
  Linear first{model / "first", 8, 32}, middle{model / "middle", 32, 32}, last{model / "last", 32, 4};
  Adam optimizer{model.trainable()};
};

}  // namespace spool::testing
