// Trains a 784-256-128-10 perceptron on Fashion-MNIST, saves it as JSON, and tests the copy that it loads back.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>
#include <spool/spool.hpp>

#include "idx.hpp"
#include "progress.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kPixels = kSide * kSide;
constexpr std::int64_t kClasses = 10;
constexpr std::size_t kBatchSize = 128;
constexpr int kEpochs = 6;

struct Batch {
  Tensor images;
  Tensor labels;
};

class Dataset {
 public:
  Dataset(const std::filesystem::path& folder, const std::string& part)
      : images_(read_idx(folder / (part + "-images-idx3-ubyte"), 3)),
        labels_(read_idx(folder / (part + "-labels-idx1-ubyte"), 1)),
        order_(labels_.bytes.size()) {
    const std::string place = (folder / part).string();
    if (order_.empty()) throw Error(fmt::format("{}: there are no examples", place));
    if (images_.shape != std::vector<std::int64_t>{labels_.shape[0], kSide, kSide}) {
      throw Error(fmt::format("{}: expected {} images of 28 × 28, one for each label, but got {} of {} × {}", place,
                              size(), images_.shape[0], images_.shape[1], images_.shape[2]));
    }
    if (const int label = *std::max_element(labels_.bytes.begin(), labels_.bytes.end()); label >= kClasses) {
      throw Error(fmt::format("{}: labels run from 0 to {}, but one is {}", place, kClasses - 1, label));
    }
    std::iota(order_.begin(), order_.end(), 0);
  }

  std::size_t size() const { return order_.size(); }
  void shuffle(std::mt19937& random) { std::shuffle(order_.begin(), order_.end(), random); }

  /// Up to kBatchSize examples, with pixels in [0, 1].
  Batch batch_from(std::size_t start) const {
    const auto count = static_cast<std::int64_t>(std::min(kBatchSize, size() - start));
    Batch batch{zeros({count, kPixels}), zeros({count}, int64)};
    const Edit<float> pixels = batch.images.edit<float>();
    const Edit<std::int64_t> labels = batch.labels.edit<std::int64_t>();
    for (std::int64_t row = 0; row < count; ++row) {
      const std::size_t example = order_[start + row];
      const std::uint8_t* image = &images_.bytes[example * kPixels];
      std::transform(image, image + kPixels, &pixels[row * kPixels], [](float gray) { return gray / 255; });
      labels[row] = labels_.bytes[example];
    }
    return batch;
  }

 private:
  IdxArray images_;
  IdxArray labels_;
  std::vector<std::size_t> order_;
};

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

void train(const Graph& model, Dataset& data) {
  Adam adam(model.parameters());
  // The forward pass, the backward pass and the update become one plan.
  const Function step = compile([&](const Var& images, const Var& labels) {
    Tape tape;
    Var loss = cross_entropy(model(images), labels);
    tape.backward(loss);
    adam.step();
    return loss;
  });

  std::mt19937 random(0);
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    // Small steps at the end settle the noise that large ones leave.
    if (epoch == kEpochs) adam.set_rate(adam.rate() / 10);
    const auto began = std::chrono::steady_clock::now();
    const std::string label = fmt::format("epoch {}/{}", epoch, kEpochs);
    double total_loss = 0;
    data.shuffle(random);
    {
      ProgressBar bar(label, data.size());
      for (std::size_t done = 0; done < data.size();) {
        const Batch batch = data.batch_from(done);
        total_loss += step(batch.images, batch.labels).item() * batch.labels.size();
        done += batch.labels.size();
        bar.show(done);
      }
    }
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    fmt::print("{}  loss {:.4f}  {:.2f} s\n", label, total_loss / data.size(), took.count());
    std::fflush(stdout);
  }
}

double accuracy(const Graph& model, const Dataset& data) {
  double correct = 0;
  for (std::size_t start = 0; start < data.size(); start += kBatchSize) {
    const Batch batch = data.batch_from(start);
    correct += sum(cast(argmax(model(batch.images)) == batch.labels, int64)).item();
  }
  return correct / data.size();
}

void run(const std::filesystem::path& folder, const std::string& model_path) {
  Dataset training(folder, "train");
  const Dataset test(folder, "t10k");
  set_threads(available_cores());
  fmt::print("training on {} images with {} kernels, threads: {}\n", training.size(), instruction_set(), threads());

  const Graph model = perceptron();
  train(model, training);
  save(model, model_path);
  fmt::print("saved {}\n", model_path);
  fmt::print("test accuracy: {:.1f}%\n", 100 * accuracy(load(model_path), test));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    fmt::print(stderr, "usage: fashion_mnist DATA_FOLDER MODEL.json\n");
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "fashion_mnist: {}\n", error.what());
    return 1;
  }
}
