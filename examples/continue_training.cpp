// Loads a graph that has no loss, trains its last layer on new data, and saves the result.
//
//   continue_training examples/continue_training.json tuned.json
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

// The file's network follows sin(2x). The new task is the same wave, lower and shifted up.
NamedTensors samples(std::int64_t seed, std::int64_t rows) {
  const Var x = 2 * random_uniform(seed, {rows, 1}) - 1;
  return {{"x", x.value()}, {"target", (0.5 * sin(2 * x) + 0.3).value()}};
}

double error_of(const Graph& model, const NamedTensors& data) {
  return mean_squared_error(model(data.at("x")), data.at("target")).item();
}

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: continue_training MODEL.json OUT.json\n";
    return 2;
  }
  const Graph model = load(argv[1]);
  const NamedTensors training = samples(1, 500), validation = samples(2, 100);
  const double before = error_of(model, validation);

  Trainer trainer(model, {.standard_loss = StandardLoss::mean_squared_error, .freeze = {"hidden.*"}, .rate = 0.01});
  const auto report = [](const EpochRecord& record) {
    std::cout << "epoch " << record.epoch << ": loss " << record.loss << ", validation " << *record.validation_loss
              << '\n';
  };
  trainer.train(training, validation, {.on_epoch = report});

  // The trainer has changed the graph's own parameters.
  save(model, argv[2]);
  const double after = error_of(load(argv[2]), validation);
  std::cout << "validation error: " << before << " before, " << after << " after\n";
  expect(after < before / 100, "the saved model has learnt the new task");
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
