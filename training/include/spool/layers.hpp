// The layers of neural networks. Each adds its parameters to the Module that it is given, and is cheap to copy.
// The batch is always the first axis.
#pragma once

#include <optional>
#include <spool/function.hpp>
#include <spool/module.hpp>
#include <spool/ops/nn.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Options of Linear. The initialiser is for the weight.
struct LinearOptions {
  bool bias = true;
  Initializer initializer = init::fan_in_uniform();
};

/// x · weight + bias along the last axis. "weight" is [inputs, outputs]; "bias" starts at zero.
class Linear {
 public:
  Linear(Module part, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options = {});
  Var operator()(const Var& x) const;

 private:
  Module part_;
  std::int64_t inputs_;
  bool bias_;
};

/// Options of Conv. The initialiser is for the weight.
struct ConvOptions {
  /// As in WindowOptions.
  Shape strides = {};
  Shape pads = {};
  Shape dilations = {};
  /// Splits the inputs and the outputs into this many sets, each connected only within itself.
  std::int64_t groups = 1;
  bool bias = true;
  Initializer initializer = init::fan_in_uniform();
};

/// A convolution over as many axes as `window` has. "weight" is [outputs, inputs / groups, window…].
class Conv {
 public:
  Conv(Module part, std::int64_t inputs, std::int64_t outputs, const Shape& window, const ConvOptions& options = {});
  /// `x` is [batch, inputs, spatial axes…].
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
  Initializer initializer = init::normal();
};

/// A row of "weight", which is [count, width], for each integer from 0 to count - 1. Any other is an error.
class Embedding {
 public:
  Embedding(Module part, std::int64_t count, std::int64_t width, const EmbeddingOptions& options = {});
  Embedding(Module part, std::int64_t count, std::int64_t width, const Initializer& initializer)
      : Embedding(std::move(part), count, width, EmbeddingOptions{.initializer = initializer}) {}
  Var operator()(const Var& indices) const;

 private:
  Module part_;
  std::optional<std::int64_t> padding_;
};

/// Standardises the last axis, then scales by "weight" and shifts by "bias".
class LayerNorm {
 public:
  LayerNorm(Module part, std::int64_t width, double epsilon = 1e-5);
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
  BatchNorm(Module part, std::int64_t channels, const BatchNormOptions& options = {});
  Var operator()(const Var& x) const;

 private:
  Module part_;
  BatchNormOptions options_;
};

/// In training, zeroes each element with probability `rate` and scales up the rest. Each call advances "key".
/// Under vmap(), each example gets a mask of its own.
class Dropout {
 public:
  Dropout(Module part, double rate);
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
  Lstm(const Module& part, std::int64_t inputs, std::int64_t width, const RecurrentOptions& options = {});
  /// `x` is [batch, steps, inputs]. The state starts at zero unless it is given.
  Recurrence operator()(const Var& x, const Vars& state = {}) const;

 private:
  detail::GatedLoop loop_;
};

/// A gated recurrent unit in PyTorch's form, used like Lstm. Its gates are reset, update and candidate.
class Gru {
 public:
  Gru(const Module& part, std::int64_t inputs, std::int64_t width, const RecurrentOptions& options = {});
  Recurrence operator()(const Var& x, const Vars& state = {}) const;

 private:
  detail::GatedLoop loop_;
};

}  // namespace spool
SPOOL_API_END
