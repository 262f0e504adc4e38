// Trains a 784-256-128-10 perceptron on Fashion-MNIST, saves it as JSON, and tests the copy that it loads back.
// Training is on the device that is named, and the test is always on the CPU.
#include <chrono>
#include <cmath>
#include <random>
#include <spool/spool.hpp>

#include "classifier.hpp"

using namespace spool;
using namespace fashion;

namespace {

constexpr int kEpochs = 6;

/// A dense layer with He's initialisation.
Function dense(int index, std::int64_t inputs, std::int64_t outputs) {
  const Var weights =
      parameter(random_normal(index, {inputs, outputs}) * std::sqrt(2.0 / inputs), fmt::format("w{}", index));
  const Var bias = parameter(zeros({outputs}), fmt::format("b{}", index));
  return [=](const Var& x) { return matmul(x, weights) + bias; };
}

Graph perceptron() {
  const Function first = dense(1, kPixels, 256);
  const Function second = dense(2, 256, 128);
  const Function third = dense(3, 128, kClasses);
  const auto scores = [&](const Var& images) { return third(relu(second(relu(first(images))))); };
  return trace(scores, {{"images", float32, {"batch", kPixels}}}, {"scores"});
}

void train(const Graph& model, Dataset& data, Device device) {
  Adam adam(model.parameters());
  const Function step = training_step(model, adam);

  std::mt19937 random(0);
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    // A lower rate in the last epoch reduces the noise in the final weights.
    if (epoch == kEpochs) adam.set_rate(adam.rate() / 10);
    const auto began = std::chrono::steady_clock::now();
    const std::string label = fmt::format("epoch {}/{}", epoch, kEpochs);
    double total_loss = 0;
    data.shuffle(random);
    {
      ProgressBar bar(label, data.size(), stderr);
      for (std::size_t done = 0; done < data.size();) {
        const Batch batch = data.batch_from(done);
        total_loss += step(batch.images.to(device), batch.labels.to(device)).item() * batch.labels.size();
        done += batch.labels.size();
        bar.update(done, total_loss / done);
      }
    }
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    fmt::print("{}  loss {:.4f}  {:.2f} s\n", label, total_loss / data.size(), took.count());
    std::fflush(stdout);
  }
}

void run(const std::filesystem::path& folder, const std::string& model_path, Device device) {
  Dataset training(folder, "train");
  const Dataset test(folder, "t10k");
  set_threads(available_cores());
  const Graph model = perceptron().to(device);
  fmt::print("training on {} images with {} kernels, threads: {}\n", training.size(),
             device.is_cpu() ? std::string(instruction_set()) : device.name(), threads());
  train(model, training, device);
  save(model, model_path);
  fmt::print("saved {}\n", model_path);
  fmt::print("test accuracy: {:.1f}%\n", 100 * accuracy(load(model_path), test));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    fmt::print(stderr, "usage: fashion_mnist DATA_FOLDER MODEL.json [cpu|cuda|cuda:N]\n");
    return 2;
  }
  try {
    run(argv[1], argv[2], argc == 4 ? Device(argv[3]) : Device());
  } catch (const std::exception& error) {
    fmt::print(stderr, "fashion_mnist: {}\n", error.what());
    return 1;
  }
}
