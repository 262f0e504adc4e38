// The layers of neural networks. Each adds its parameters to the Module that it is given, and is cheap to copy.
// The batch is always the first axis.
#pragma once

#include <optional>
#include <spool/function.hpp>
#include <spool/module.hpp>
#include <spool/ops/nn.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Options of Linear.
struct LinearOptions {
  /// Whether to add a bias.
  bool bias = true;
  /// How the weight starts.
  Initializer initializer = init::fan_in_uniform();
};

/// x · weight + bias along the last axis. "weight" is [inputs, outputs]; "bias" starts at zero.
class Linear {
 public:
  /// Adds the parameters to `part`. Throws if their names are taken there.
  Linear(Module part, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options = {});
  /// From `x` [..., inputs] to [..., outputs]. Throws if the last size is any other.
  Var operator()(const Var& x) const;

 private:
  Module part_;
  std::int64_t inputs_;
  bool bias_;
};

/// Options of Conv.
struct ConvOptions {
  /// The step between windows along each spatial axis, as in WindowOptions.
  Shape strides = {};
  /// The zeros around each spatial axis, as in WindowOptions.
  Shape pads = {};
  /// The step between the elements of a window, as in WindowOptions.
  Shape dilations = {};
  /// Splits the inputs and the outputs into this many sets, each connected only within itself.
  std::int64_t groups = 1;
  /// Whether to add a bias to each output channel.
  bool bias = true;
  /// How the weight starts.
  Initializer initializer = init::fan_in_uniform();
};

/// A convolution over as many axes as `window` has. "weight" is [outputs, inputs / groups, window…].
class Conv {
 public:
  /// Adds the parameters to `part`. `inputs` and `outputs` count channels, and the groups must divide both.
  Conv(Module part, std::int64_t inputs, std::int64_t outputs, const Shape& window, const ConvOptions& options = {});
  /// From `x` [batch, inputs, spatial axes…] to [batch, outputs, …], with the sizes that conv() gives.
  Var operator()(const Var& x) const;

 private:
  Module part_;
  WindowOptions window_;
  bool bias_;
};

/// Options of Embedding.
struct EmbeddingOptions {
  /// The index whose row starts at zero, and gets no gradient from a lookup.
  std::optional<std::int64_t> padding = {};
  /// How the table starts.
  Initializer initializer = init::normal();
};

/// A row of "weight", which is [count, width], for each integer from 0 to count - 1. Any other is an error.
class Embedding {
 public:
  /// Adds the table to `part`.
  Embedding(Module part, std::int64_t count, std::int64_t width, const EmbeddingOptions& options = {});
  /// The same with only an initialiser.
  Embedding(Module part, std::int64_t count, std::int64_t width, const Initializer& initializer)
      : Embedding(std::move(part), count, width, EmbeddingOptions{.initializer = initializer}) {}
  /// From integer `indices` [...] to [..., width].
  Var operator()(const Var& indices) const;

 private:
  Module part_;
  std::optional<std::int64_t> padding_;
};

/// Standardises the last axis, then scales by "weight" and shifts by "bias".
class LayerNorm {
 public:
  /// Adds the parameters to `part`, each [width]. `epsilon` is added to the variance.
  LayerNorm(Module part, std::int64_t width, double epsilon = 1e-5);
  /// `x` is [..., width], and so is the result.
  Var operator()(const Var& x) const;

 private:
  Module part_;
  std::int64_t width_;
  double epsilon_;
};

/// Options of BatchNorm.
struct BatchNormOptions {
  /// The share of the running statistics that a step keeps, as in ONNX. PyTorch's momentum is 1 minus this.
  double momentum = 0.9;
  /// Added to the variance.
  double epsilon = 1e-5;
};

/// Standardises each channel of [batch, channels, …], then scales by "weight" and shifts by "bias".
///
/// In training it uses the batch's statistics, and moves "running_mean" and "running_var" toward them. In evaluation,
/// or when frozen, it uses the running ones.
class BatchNorm {
 public:
  /// Adds the parameters and the running statistics to `part`, each [channels].
  BatchNorm(Module part, std::int64_t channels, const BatchNormOptions& options = {});
  /// `x` is [batch, channels, …], and so is the result.
  Var operator()(const Var& x) const;

 private:
  Module part_;
  BatchNormOptions options_;
};

/// In training, zeroes each element with probability `rate` and scales up the rest. Each call advances "key".
/// Under vmap(), each example gets a mask of its own.
class Dropout {
 public:
  /// Adds the random key to `part`. Throws unless the rate is a probability.
  Dropout(Module part, double rate);
  /// The result has the shape of `x`. In evaluation mode it is `x`.
  Var operator()(const Var& x) const;

 private:
  Module part_;
  double rate_;
};

/// Options of MultiHeadAttention.
struct AttentionOptions {
  /// Query i sees only keys 0 to i.
  bool causal = false;
  /// Applied to the attention weights.
  double dropout = 0;
  /// For all four Linear layers.
  bool bias = true;
};

/// Scaled dot-product attention on [batch, steps, width], between the Linear layers "query", "key", "value" and
/// "output".
class MultiHeadAttention {
 public:
  /// Adds the four layers to `part`. Throws unless `heads` divides `width`.
  MultiHeadAttention(const Module& part, std::int64_t width, std::int64_t heads, const AttentionOptions& options = {});

  /// Self-attention.
  Var operator()(const Var& x) const { return (*this)(x, x); }
  /// Takes queries from `x`, and keys and values from `memory`. The bool `mask` is true where a query may see a key,
  /// and broadcasts to [batch, heads, queries, keys]. A query that may see none attends to nothing.
  Var operator()(const Var& x, const Var& memory, const Var& mask = {}) const;

 private:
  Module part_;
  std::int64_t width_;
  std::int64_t heads_;
  bool causal_;
  Linear query_, key_, value_, output_;
  Dropout dropout_;
};

/// Options of Lstm and Gru.
struct RecurrentOptions {
  /// Reads the steps from last to first. The outputs keep the order of the inputs.
  bool reverse = false;
  /// As in ScanOptions: less memory for a gradient, at the cost of one more forward pass.
  bool checkpoint = false;
};

/// What an Lstm or a Gru gives.
struct Recurrence {
  /// The hidden state after each step: [batch, steps, width].
  Var outputs;
  /// The last state, to pass to the next call: {hidden} for a Gru and {hidden, cell} for an Lstm, each [batch, width].
  Vars state;
};

namespace detail {

/// What Lstm and Gru share: the layers that give the gates, and the loop over the steps.
class GatedLoop {
 public:
  GatedLoop(const char* kind, const Module& part, std::int64_t inputs, std::int64_t width, int gates,
            const RecurrentOptions& options);
  /// The hidden state's share of the gates.
  Var from_hidden(const Var& hidden) const { return hidden_(hidden); }
  /// `step` takes the `states` values of the state, and the input's share of the gates.
  Recurrence run(const Function& step, const Var& x, const Vars& state, std::size_t states) const;

 private:
  const char* kind_;
  Module part_;
  std::int64_t width_;
  RecurrentOptions options_;
  Linear input_, hidden_;
};

}  // namespace detail

/// Long short-term memory, as one scan(). The Linear layers "input" and "hidden" give the gates in PyTorch's order:
/// input, forget, cell, output.
class Lstm {
 public:
  /// Adds the two layers to `part`. `width` is that of the hidden state.
  Lstm(const Module& part, std::int64_t inputs, std::int64_t width, const RecurrentOptions& options = {});
  /// `x` is [batch, steps, inputs]. The state starts at zero unless it is given.
  Recurrence operator()(const Var& x, const Vars& state = {}) const;

 private:
  detail::GatedLoop loop_;
};

/// A gated recurrent unit in PyTorch's form, used like Lstm. Its gates are reset, update and candidate.
class Gru {
 public:
  /// Adds the two layers to `part`. `width` is that of the hidden state.
  Gru(const Module& part, std::int64_t inputs, std::int64_t width, const RecurrentOptions& options = {});
  /// `x` is [batch, steps, inputs]. The state starts at zero unless it is given.
  Recurrence operator()(const Var& x, const Vars& state = {}) const;

 private:
  detail::GatedLoop loop_;
};

}  // namespace spool
SPOOL_API_END
