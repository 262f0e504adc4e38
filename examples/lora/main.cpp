// Fine-tunes distilgpt2 on a text file with LoRA, and lets it write before and after.
//
//   lora FOLDER TEXT    FOLDER holds model.safetensors and merges.txt, and gets adapters.safetensors
#include <fstream>
#include <sstream>

#include "../expect.hpp"
#include "byte_pairs.hpp"
#include "gpt2.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kLength = 64, kBatch = 4, kSteps = 30, kValidationRows = 8;
constexpr std::size_t kPromptLength = 8;
constexpr double kTemperature = 0.7;

/// Each token goes through the model once, with the cache of those before it.
std::string generate(const Function& decoder, const BytePairs& pairs, BytePairs::Tokens tokens) {
  std::string text;
  for (std::int64_t position = 0; position < kLength && tokens[position] != pairs.end_of_text(); ++position) {
    text += pairs.decode(tokens[position]);
    const Var logits = decoder(scalar(tokens[position]), scalar(position));
    if (position + 1 < std::ssize(tokens)) continue;
    // With Gumbel noise, the largest logit is a sample from the softmax.
    const Var noise = -log(-log(random_uniform(position, logits.shape())));
    tokens.push_back(static_cast<std::int64_t>(argmax(logits / kTemperature + noise).item()));
  }
  return text;
}

void run(const std::filesystem::path& folder, const std::filesystem::path& text_file) {
  const BytePairs pairs(folder / "merges.txt");
  std::ostringstream text;
  if (!(text << std::ifstream(text_file).rdbuf())) throw Error("cannot read any text from " + text_file.string());
  BytePairs::Tokens tokens = pairs.encode(text.str());
  const std::int64_t rows = std::ssize(tokens) / kLength;
  if (rows < kValidationRows + kBatch)
    throw Error("the text needs at least " + std::to_string((kValidationRows + kBatch) * kLength) + " tokens");
  tokens.resize(rows * kLength);
  const BytePairs::Tokens prompt(tokens.begin(), tokens.begin() + kPromptLength);
  const Var shuffled = gather(tensor(tokens, {rows, kLength}), minibatches(rows, rows, 0, 0)[0]);
  const Var unseen = slice(shuffled, 0, 0, kValidationRows), training = slice(shuffled, 0, kValidationRows, rows);

  const Gpt2 model(folder / "model.safetensors");
  const Lora lora(model.training_graph(), {.matrices = {"*.c_attn.weight", "*.c_fc.weight"}, .rank = 8, .alpha = 16});
  const Function decoder = compile(Function(lora.adapt(model.decoding_graph(kLength))));
  const auto report = [&](const char* when) {
    double loss = 0;
    for (const Var& row : split(unseen, kValidationRows))
      loss += cross_entropy(lora.graph()(row), next_tokens(row), {.axis = -1}).item() / kValidationRows;
    std::cout << "--- " << when << ", the loss on unseen text is " << loss << ":\n"
              << generate(decoder, pairs, prompt) << "\n\n";
    return loss;
  };
  const double before = report("Before");

  Trainer trainer(lora, {.standard_loss = StandardLoss::next_token,
                         .target = "tokens",
                         .optimizer = OptimizerKind::adamw,
                         .rate = 2e-3,
                         .epochs = kSteps,
                         .batch = kBatch});
  ProgressBar bar("train", kSteps, stderr);
  std::int64_t steps = 0;
  trainer.train({{"tokens", training.value()}}, {},
                {.on_step = [&](const TrainProgress& now) { bar.update(steps = now.step, now.loss); },
                 .cancelled = [&] { return steps == kSteps; }});
  bar.finish();
  lora.save(folder / "adapters.safetensors");

  expect(report("After") < before, "the loss has fallen");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: lora FOLDER TEXT\n";
    return 2;
  }
  set_threads(available_cores());
  run(argv[1], argv[2]);
} catch (const Error& error) {
  std::cerr << "lora: " << error.what() << '\n';
  return 1;
}
