// Fine-tunes all-MiniLM-L6-v2, a sentence encoder in ONNX, to tell complaints from praise.
//
//   fine_tune FOLDER    which holds onnx/model.onnx and vocab.txt
#include <cmath>
#include <spool/spool.hpp>

#include "../expect.hpp"
#include "word_pieces.hpp"

using namespace spool;

namespace {

constexpr int kSteps = 10;

struct Review {
  std::string text;
  bool praises;
};

/// The model's inputs, padded to the longest sentence, and then the labels.
Vars batch_of(const std::vector<Review>& reviews, const WordPieces& tokenize) {
  std::vector<WordPieces::Tokens> rows;
  std::size_t longest = 0;
  for (const Review& review : reviews) longest = std::max(longest, rows.emplace_back(tokenize(review.text)).size());
  std::vector<std::int64_t> tokens, mask, labels;
  for (const WordPieces::Tokens& row : rows) {
    for (std::size_t i = 0; i < longest; ++i) {
      tokens.push_back(i < row.size() ? row[i] : 0);
      mask.push_back(i < row.size() ? 1 : 0);
    }
  }
  for (const Review& review : reviews) labels.push_back(review.praises ? 1 : 0);
  const Shape shape = {std::ssize(rows), static_cast<std::int64_t>(longest)};
  return {tensor(tokens, shape), tensor(mask, shape), tensor(labels)};
}

void run(const std::filesystem::path& folder) {
  const std::vector<Review> training = {
      {"The kettle boils quickly and pours without a drip.", true},
      {"The kettle leaked all over the counter within a week.", false},
      {"These boots kept my feet dry on a wonderful hike.", true},
      {"These boots gave me blisters, and the soles came unglued.", false},
      {"Delivery was early and everything was beautifully packed.", true},
      {"Delivery was late and the box arrived crushed.", false},
      {"A gripping novel that I happily read twice.", true},
      {"A tedious novel that I couldn't finish.", false},
      {"The staff were kind and the soup was delicious.", true},
      {"The staff ignored us and the soup was cold.", false},
      {"The battery easily lasts the whole weekend.", true},
      {"The battery dies before lunch, which is useless.", false},
  };
  const std::vector<Review> unseen = {
      {"A lovely, sturdy lamp that brightens my desk.", true},
      {"The lamp flickered and then broke.", false},
      {"Our room was spotless and the view superb.", true},
      {"Our room was filthy and nobody apologised.", false},
  };
  const WordPieces tokenize(folder / "vocab.txt");
  const Graph encoder = load_onnx(folder / "onnx/model.onnx");
  const Module head;
  const Linear classify(head / "classify", encoder.outputs()[0].shape.back().fixed(), 2,
                        {.initializer = init::constant(0)});

  // A sentence is the mean of its tokens' states.
  const auto scores = [&](const Var& tokens, const Var& mask) {
    const Var states = encoder(tokens, mask, zeros_like(tokens));
    const Var weights = unsqueeze(cast(mask, float32), {-1});
    return classify(sum(states * weights, 1) / sum(weights, 1));
  };

  // The encoder is already trained, so it gets a lower learning rate than the new head.
  AdamW for_encoder(encoder.parameters(), {.rate = 5e-5}), for_head(head.trainable(), {.rate = 5e-3});
  const Function step = compile([&](const Var& tokens, const Var& mask, const Var& labels) {
    Tape tape;
    Var loss = cross_entropy(scores(tokens, mask), labels);
    tape.backward(loss);
    for_encoder.step();
    for_head.step();
    return loss;
  });

  const Vars batch = batch_of(training, tokenize);
  std::vector<double> losses;
  for (int i = 1; i <= kSteps; ++i) {
    losses.push_back(step(batch)[0].item());
    std::cout << "step " << i << ": loss " << losses.back() << std::endl;
  }
  const Vars test = batch_of(unseen, tokenize);
  const Var chances = softmax(scores(test[0], test[1]));
  for (std::int64_t i = 0; i < std::ssize(unseen); ++i)
    std::cout << std::lround(100 * chances[{i, 1}].item()) << "% praise: " << unseen[i].text << '\n';
  expect(losses.back() < losses.front() / 4, "the loss has fallen");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: fine_tune FOLDER\n";
    return 2;
  }
  set_threads(available_cores());
  run(argv[1]);
} catch (const Error& error) {
  std::cerr << "fine_tune: " << error.what() << '\n';
  return 1;
}
