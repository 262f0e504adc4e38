// Traces a perceptron's whole training step, Adam included, and writes it as C for device.c to run.
#include <iostream>
#include <spool/spool.hpp>

using namespace spool;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: train_in_c_export STEP.c\n";
    return 2;
  }
  const Module model;
  const Linear hidden(model / "hidden", 2, 16), scores(model / "scores", 16, 2);
  Adam optimizer(model.trainable(), {.rate = 0.02});

  const auto step = [&](const Var& points, const Var& labels) {
    Tape tape;
    Var loss = cross_entropy(scores(relu(hidden(points))), labels);
    tape.backward(loss);
    optimizer.step();
    return loss;
  };
  save_c(trace(step, {{"points", float32, {32, 2}}, {"labels", int64, {32}}}, {"loss"}), argv[1]);
}
