// RNN, GRU and LSTM: one Scan for each direction. What the inputs add to the gates is one product, before the loop.
#include <spool/control.hpp>
#include <spool/ops.hpp>

#include "import/rule.hpp"

namespace spool::detail::onnx {
namespace {

using GateFunction = std::function<Var(const Var&)>;

// The values of activation_alpha or activation_beta, which go in order to the functions that take one.
class GateCoefficients {
 public:
  GateCoefficients(OnnxNode& node, std::string_view name) : name_(name), values_(node.numbers(name)) {}

  double take(std::optional<double> fallback = {}) {
    if (next_ < values_.size()) return values_[next_++];
    if (!fallback) fail("{} has too few values", name_);
    return *fallback;
  }

 private:
  std::string_view name_;
  std::vector<double> values_;
  std::size_t next_ = 0;
};

GateFunction gate_function(const std::string& name, GateCoefficients& alphas, GateCoefficients& betas) {
  if (name == "Sigmoid") return [](const Var& x) { return sigmoid(x); };
  if (name == "Tanh") return [](const Var& x) { return tanh(x); };
  if (name == "Relu") return [](const Var& x) { return relu(x); };
  if (name == "Softplus") return [](const Var& x) { return softplus(x); };
  if (name == "Softsign") return [](const Var& x) { return x / (1 + abs(x)); };
  if (name == "LeakyRelu") return [a = alphas.take(0.01)](const Var& x) { return where(x > 0, x, a * x); };
  if (name == "ThresholdedRelu") return [a = alphas.take(1)](const Var& x) { return where(x < a, 0, x); };
  if (name == "Elu") return [a = alphas.take(1)](const Var& x) { return where(x > 0, x, a * expm1(x)); };
  if (name == "Affine") return [a = alphas.take(1), b = betas.take(0)](const Var& x) { return a * x + b; };
  if (name == "ScaledTanh") return [a = alphas.take(), b = betas.take()](const Var& x) { return a * tanh(b * x); };
  if (name == "HardSigmoid")
    return [a = alphas.take(0.2), b = betas.take(0.5)](const Var& x) { return clip(a * x + b, 0, 1); };
  fail("the activation \"{}\" is not supported", name);
}

// The weights and functions of one direction.
struct RecurrentLayer {
  /// Function `i` of a gate's input, after clipping it.
  Var gate(std::size_t i, const Var& input) const { return functions[i](limit ? clip(input, -*limit, *limit) : input); }

  std::int64_t direction = 0;
  Dim hidden = 0;
  /// [hidden, gates · hidden].
  Var recurrence;
  /// Both are [gates · hidden], or not defined().
  Var input_bias, recurrence_bias;
  std::span<const GateFunction> functions;
  std::optional<double> limit;
};

// A step maps the states, and what the inputs add to the gates, to the next states.
struct RecurrentCell {
  /// Joins the product with the inputs, if it is defined().
  Var bias;
  std::function<Vars(const Vars& states, const Var& inputs)> step;
};

struct RecurrentKind {
  Dim gates;
  std::size_t states;
  std::vector<std::string> functions;
  RecurrentCell (*cell)(OnnxNode& node, const RecurrentLayer& layer);
};

Var both_biases(const RecurrentLayer& layer) {
  return layer.input_bias.defined() ? layer.input_bias + layer.recurrence_bias : Var();
}

RecurrentCell plain_cell(OnnxNode&, const RecurrentLayer& layer) {
  return {both_biases(layer), [&layer](const Vars& states, const Var& inputs) {
            return Vars{layer.gate(0, inputs + matmul(states[0], layer.recurrence))};
          }};
}

// The gates are update, reset and candidate.
RecurrentCell gru_cell(OnnxNode& node, const RecurrentLayer& layer) {
  if (node.flag("linear_before_reset")) {
    return {layer.input_bias, [&layer](const Vars& states, const Var& inputs) {
              const Var carried = matmul(states[0], layer.recurrence);
              const Vars x = split(inputs, 3, 1);
              const Vars h = split(layer.recurrence_bias.defined() ? carried + layer.recurrence_bias : carried, 3, 1);
              const Var update = layer.gate(0, x[0] + h[0]), reset = layer.gate(0, x[1] + h[1]);
              return Vars{(1 - update) * layer.gate(1, x[2] + reset * h[2]) + update * states[0]};
            }};
  }
  const Vars weights = split(layer.recurrence, {2 * layer.hidden, layer.hidden}, 1);
  return {
      both_biases(layer), [&layer, weights](const Vars& states, const Var& inputs) {
        const Vars x = split(inputs, 3, 1), h = split(matmul(states[0], weights[0]), 2, 1);
        const Var update = layer.gate(0, x[0] + h[0]), reset = layer.gate(0, x[1] + h[1]);
        return Vars{(1 - update) * layer.gate(1, x[2] + matmul(reset * states[0], weights[1])) + update * states[0]};
      }};
}

// The gates are input, output, forget and candidate. The first three may have peephole connections.
RecurrentCell lstm_cell(OnnxNode& node, const RecurrentLayer& layer) {
  const Vars peepholes = node.has_input(7) ? split(node[7][layer.direction], Shape(3, layer.hidden)) : Vars();
  const bool coupled = node.flag("input_forget");
  return {both_biases(layer), [&layer, peepholes, coupled](const Vars& states, const Var& inputs) {
            const Vars sums = split(inputs + matmul(states[0], layer.recurrence), 4, 1);
            const auto gate = [&](std::size_t i, const Var& cell) {
              return layer.gate(0, peepholes.empty() ? sums[i] : sums[i] + peepholes[i] * cell);
            };
            const Var admitted = gate(0, states[1]), kept = coupled ? 1 - admitted : gate(2, states[1]);
            const Var cell = kept * states[1] + admitted * layer.gate(1, sums[3]);
            return Vars{gate(1, cell) * layer.functions[2](cell), cell};
          }};
}

std::vector<GateFunction> gate_functions(OnnxNode& node, const RecurrentKind& kind, std::size_t directions) {
  const std::vector<std::string> names = node.texts("activations");
  const std::size_t count = directions * kind.functions.size();
  if (!names.empty() && names.size() < count) fail("it has {} activations, but needs {}", names.size(), count);
  GateCoefficients alphas(node, "activation_alpha"), betas(node, "activation_beta");
  std::vector<GateFunction> functions;
  for (std::size_t i = 0; i < count; ++i)
    functions.push_back(
        gate_function(names.empty() ? kind.functions[i % kind.functions.size()] : names[i], alphas, betas));
  return functions;
}

// Gives the size of the state.
Dim check_recurrent_shapes(OnnxNode& node, const RecurrentKind& kind, Dim directions, bool batch_first) {
  if (node[0].rank() != 3 || node[2].rank() != 3) fail("the inputs \"X\" and \"R\" must have rank 3");
  const Dim hidden = node.integer("hidden_size", dims(node[2])[2]), batch = dims(node[0])[batch_first ? 0 : 1];
  if (hidden < 1 || hidden > Dim{1} << 30) fail("the hidden size must be fixed, and in range");
  const Dim rows = kind.gates * hidden;
  const Shape state = batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  const Shape expected[] = {dims(node[0]),
                            {directions, rows, dims(node[0])[2]},
                            {directions, rows, hidden},
                            {directions, 2 * rows},
                            {batch},
                            state,
                            state,
                            {directions, 3 * hidden}};
  for (std::size_t i = 1; i < node.size(); ++i) {
    if (node.has_input(i) && !may_equal(dims(node[i]), expected[i]))
      fail("input {} has shape {}, but must have {}", i, dims(node[i]), expected[i]);
  }
  return hidden;
}

// Past the end of its sequence an example keeps its states, and gives zeros. So in reverse it starts at its own end.
Scanned run_cell(const RecurrentCell& cell, const Vars& initial, const Var& inputs, const Var& running, bool reverse) {
  const auto step = [&](const Vars& arguments) {
    Vars next = cell.step(arguments, arguments[initial.size()]);
    next.push_back(next[0]);
    for (std::size_t i = 0; running.defined() && i < next.size(); ++i)
      next[i] =
          i < initial.size() ? where(arguments.back(), next[i], arguments[i]) : where(arguments.back(), next[i], 0);
    return next;
  };
  return scan(step, initial, running.defined() ? Vars{inputs, running} : Vars{inputs}, {.reverse = reverse});
}

Results lower_recurrent(OnnxNode& node, const RecurrentKind& kind) {
  const std::string way = node.text("direction", "forward");
  if (way != "forward" && way != "reverse" && way != "bidirectional") fail("direction \"{}\" is not supported", way);
  const Dim directions = way == "bidirectional" ? 2 : 1;
  const bool batch_first = node.flag("layout");
  const Dim hidden = check_recurrent_shapes(node, kind, directions, batch_first);
  const std::vector<GateFunction> functions = gate_functions(node, kind, directions);
  const auto batch_second = [&](const Var& value) { return batch_first ? swap_axes(value, 0, 1) : value; };
  const Var x = batch_second(node[0]);
  const Var running = node.has_input(4) ? positions(x, 0) < unsqueeze(cast(node[4], int64), {1}) : Var();

  std::vector<Vars> results(1 + kind.states);
  for (Dim d = 0; d < directions; ++d) {
    const Vars biases = node.has_input(3) ? split(node[3][d], 2) : Vars(2);
    const RecurrentLayer layer{
        .direction = d,
        .hidden = hidden,
        .recurrence = transpose(node[2][d]),
        .input_bias = biases[0],
        .recurrence_bias = biases[1],
        .functions = std::span(functions).subspan(d * kind.functions.size(), kind.functions.size()),
        .limit = node.has("clip") ? std::optional(node.number("clip")) : std::nullopt};
    const RecurrentCell cell = kind.cell(node, layer);
    Vars initial;
    for (std::size_t i = 5; i < 5 + kind.states; ++i)
      initial.push_back(node.has_input(i) ? batch_second(node[i])[d] : filled(0, x.dtype(), {extent(x, 1), hidden}));
    const Var projected = matmul(x, transpose(node[1][d]));
    const Scanned scanned = run_cell(cell, initial, cell.bias.defined() ? projected + cell.bias : projected, running,
                                     way == "reverse" || d == 1);
    results[0].push_back(scanned.stacked[0]);
    for (std::size_t i = 0; i < kind.states; ++i) results[1 + i].push_back(scanned.state[i]);
  }

  const Var y = stack(results[0], 1);
  Vars outputs = {batch_first ? move_axis(y, 2, 0) : y};
  for (std::size_t i = 1; i < results.size(); ++i) outputs.push_back(stack(results[i], batch_first ? 1 : 0));
  return outputs;
}

Results lower_rnn(OnnxNode& node) { return lower_recurrent(node, {1, 1, {"Tanh"}, plain_cell}); }
Results lower_gru(OnnxNode& node) { return lower_recurrent(node, {3, 1, {"Sigmoid", "Tanh"}, gru_cell}); }
Results lower_lstm(OnnxNode& node) { return lower_recurrent(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell}); }

}  // namespace

Rules recurrent_rules() {
  return {
      {"GRU", {3, 6}, lower_gru, {}, 7},
      {"LSTM", {3, 8}, lower_lstm, {}, 7},
      {"RNN", {3, 6}, lower_rnn, {}, 7},
  };
}

}  // namespace spool::detail::onnx
