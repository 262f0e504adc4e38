// Trains a transformer to predict the next byte of any text file, and writes a sample in the text's style.
#include <algorithm>
#include <fstream>
#include <random>
#include <set>
#include <spool/spool.hpp>
#include <sstream>

#include "training_run.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kContext = 64;
constexpr std::int64_t kWidth = 128;
constexpr std::int64_t kHeads = 4;
constexpr int kBlocks = 2;
constexpr std::int64_t kBatch = 16;
constexpr std::int64_t kDefaultSteps = 1500;
constexpr int kSampleLength = 400;
constexpr double kTemperature = 0.8;

struct Corpus {
  /// The bytes that occur. A token is a position in this.
  std::string alphabet;
  Tensor training;
  /// The last tenth.
  Tensor validation;
};

Corpus read_corpus(const std::string& path) {
  std::ostringstream contents;
  if (!(contents << std::ifstream(path, std::ios::binary).rdbuf()))
    throw Error(path + " is missing, unreadable or empty");
  const std::string text = contents.str();
  const std::int64_t size = std::ssize(text), cut = size - size / 10;
  if (size - cut <= kContext) throw Error(fmt::format("{} needs at least {} bytes", path, 10 * (kContext + 1)));

  const std::set<char> letters(text.begin(), text.end());
  const std::string alphabet(letters.begin(), letters.end());
  std::vector<std::int32_t> tokens;
  for (const char letter : text) tokens.push_back(static_cast<std::int32_t>(alphabet.find(letter)));
  const Tensor whole = tensor(tokens);
  return {alphabet, whole.sliced(0, 0, cut), whole.sliced(0, cut, size)};
}

/// A row of kContext + 1 tokens from each start.
Var windows(const Tensor& tokens, const Var& starts) {
  return gather(tokens, unsqueeze(starts, {1}) + arange(kContext + 1));
}

Function block(const Module& part) {
  const LayerNorm before_attention(part / "norm1", kWidth), before_perceptron(part / "norm2", kWidth);
  const MultiHeadAttention attention(part / "attention", kWidth, kHeads, {.causal = true});
  const Linear up(part / "up", kWidth, 4 * kWidth), down(part / "down", 4 * kWidth, kWidth);
  return [=](const Var& x) {
    const Var mixed = x + attention(before_attention(x));
    return mixed + down(gelu(up(before_perceptron(mixed))));
  };
}

/// From tokens [batch, steps] to scores for each next token, [batch, steps, alphabet].
Function transformer(const Module& model, std::int64_t alphabet) {
  const Embedding letter(model / "letter", alphabet, kWidth, init::normal(0.1));
  const Embedding position(model / "position", kContext, kWidth, init::normal(0.1));
  std::vector<Function> blocks;
  for (int i = 0; i < kBlocks; ++i) blocks.push_back(block(model / "blocks" / std::to_string(i)));
  const LayerNorm normalize(model / "norm", kWidth);
  const Linear scores(model / "scores", kWidth, alphabet);
  return [=](const Var& tokens) {
    Var x = letter(tokens) + position(arange(tokens.size(1)));
    for (const Function& each : blocks) x = each(x);
    return scores(normalize(x));
  };
}

Var loss_on(const Function& forward, const Var& rows) {
  return cross_entropy(flatten(forward(slice(rows, 1, 0, kContext)), 2),
                       reshape(slice(rows, 1, 1, kContext + 1), {-1}));
}

void train(const Module& model, const Function& forward, const Tensor& tokens, std::int64_t steps) {
  AdamW optimizer(model.trainable(), {.rate = 4e-3, .beta2 = 0.99, .weight_decay = 0.1});
  optimizer.set_schedule(warm_up(steps / 20 + 1, cosine_decay(steps)));
  const Function step = compile([&](const Var& rows) {
    Tape tape;
    Var loss = loss_on(forward, rows);
    tape.backward(loss);
    optimizer.step(clip_gradient_norm(optimizer.take_gradients(), 1));
    return loss;
  });

  LossReport report(steps);
  for (std::int64_t done = 0; done < steps; ++done) {
    const Var starts = cast(random_uniform(done, {kBatch}, float64) * (tokens.size() - kContext), int64);
    report.add(step(windows(tokens, starts)).item());
  }
  report.expect_fall();
}

/// In nats for each byte, over consecutive windows.
double mean_loss(const Function& forward, const Tensor& tokens) {
  const Function loss = compile([&](const Var& rows) { return loss_on(forward, rows); });
  const Var rows = windows(tokens, arange(0, tokens.size() - kContext, kContext));
  double total = 0;
  for (std::int64_t first = 0; first < rows.size(0); first += kBatch) {
    const Var batch = slice(rows, 0, first, first + kBatch);
    total += loss(batch).item() * batch.size(0);
  }
  return total / rows.size(0);
}

/// Continues the first window of the validation text.
std::string sample(const Function& forward, const Corpus& corpus) {
  const Function chances = compile([&](const Var& recent) { return softmax(forward(recent)[{0, -1}] / kTemperature); });
  std::vector<std::int32_t> recent = corpus.validation.sliced(0, 0, kContext).to_vector<std::int32_t>();
  std::mt19937 random(0);
  std::string text;
  while (text.size() < kSampleLength) {
    const std::vector<double> weights = chances(tensor(recent, {1, kContext})).to_vector();
    recent.erase(recent.begin());
    recent.push_back(std::discrete_distribution<std::int32_t>(weights.begin(), weights.end())(random));
    text += corpus.alphabet[recent.back()];
  }
  return text;
}

void run(const std::string& path, std::int64_t steps) {
  const Corpus corpus = read_corpus(path);
  set_threads(available_cores());
  const Module model;
  const Function forward = transformer(model, std::ssize(corpus.alphabet));
  train(model, forward, corpus.training, steps);
  model.eval();
  fmt::print("\n{}\n\nvalidation loss: {:.3f}\n", sample(forward, corpus), mean_loss(forward, corpus.validation));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    fmt::print(stderr, "usage: char_transformer TEXT_FILE [STEPS]\n");
    return 2;
  }
  try {
    run(argv[1], argc == 3 ? positive_number("STEPS", argv[2]) : kDefaultSteps);
  } catch (const std::exception& error) {
    fmt::print(stderr, "char_transformer: {}\n", error.what());
    return 1;
  }
}
