// The loss of a stack of LSTM layers with diagonal weights, which predicts each row of a sequence from those before.
#include <spool/spool.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

// Each layer has two rows of `main`, its weights and its biases, and two of `state`, its hidden and its cell state.
Var lstm_loss(const Var& main, const Var& extra, const Var& state, const Var& sequence) {
  using namespace spool;
  const std::int64_t rows = state.size(0), length = sequence.size(0);
  Vars initial;
  std::vector<Vars> gates;
  for (std::int64_t row = 0; row < rows; ++row) {
    initial.push_back(state[row]);
    gates.push_back(split(main[row], 4));
  }
  const Var in_weight = extra[0];
  const auto step = [&](const Vars& arguments) {
    Vars results;
    Var x = arguments[rows] * in_weight;
    for (std::int64_t row = 0; row + 1 < rows; row += 2) {
      const Vars &weight = gates[row], &bias = gates[row + 1];
      const Var& hidden = arguments[row];
      const Var forget = sigmoid(x * weight[0] + bias[0]);
      const Var in = sigmoid(hidden * weight[1] + bias[1]);
      const Var out = sigmoid(x * weight[2] + bias[2]);
      const Var change = tanh(hidden * weight[3] + bias[3]);
      const Var cell = arguments[row + 1] * forget + in * change;
      x = out * tanh(cell);
      results.insert(results.end(), {x, cell});
    }
    results.push_back(x);
    return results;
  };
  const Var prediction = scan(step, initial, {slice(sequence, 0, 0, -1)}).stacked[0] * extra[1] + extra[2];
  const Var normalized = prediction - unsqueeze(log(2 + sum(exp(prediction), {1})), {1});
  return -mean(slice(sequence, 0, 1, length) * normalized);
}

std::vector<Tensor> lstm_arguments(const Input& input) {
  return {input.tensor("main_params", 2), input.tensor("extra_params", 2), input.tensor("state", 2),
          input.tensor("sequence", 2)};
}

Var lstm_gradient(const Vars& arguments) {
  const Vars parts = spool::grad(lstm_loss, {0, 1})(arguments);
  return spool::concat({spool::reshape(parts[0], {-1}), spool::reshape(parts[1], {-1})});
}

}  // namespace

Module lstm() {
  return {{"objective", [](const Input& input) { return compiled(lstm_loss, lstm_arguments(input)); }},
          {"jacobian", [](const Input& input) { return compiled(lstm_gradient, lstm_arguments(input)); }}};
}

}  // namespace gradbench
