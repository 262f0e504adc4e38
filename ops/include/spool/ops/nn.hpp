// The operators of neural networks. Images are [batch, channels, spatial axes…].
#pragma once

#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// exp(x) / sum(exp(x)) along an axis, without overflow. It has the shape of `x`.
Var softmax(const Operand& x, int axis = -1);
/// The logarithm of softmax(), without overflow or underflow.
Var log_softmax(const Operand& x, int axis = -1);

/// How the losses of a batch become one, if at all.
enum class Reduction { mean, sum, none };

/// The softmax cross-entropy of `scores` [batch, classes, …] against integer `labels` [batch, …]. Labels of -100 are
/// left out, and any other that names no class is an error.
Var cross_entropy(const Operand& scores, const Operand& labels, Reduction reduction = Reduction::mean);

/// Gives the axes from `axis` on zero mean and unit variance, then scales and shifts. `scale` and `bias` broadcast over
/// those axes.
Var layer_norm(const Operand& x, const Operand& scale, const Operand& bias, int axis = -1, double epsilon = 1e-5);

/// Normalises each channel of `x` [batch, channels, …] by the given mean and variance, then scales and shifts. The
/// other four are vectors [channels].
Var batch_norm(const Operand& x, const Operand& scale, const Operand& bias, const Operand& mean,
               const Operand& variance, double epsilon = 1e-5);

/// What batch_norm_training() gives.
struct BatchNormStep {
  /// It has the shape of `x`.
  Var output;
  /// momentum · old + (1 - momentum) · the batch's, as in ONNX. The batch's variance divides by its count.
  Var running_mean;
  /// Likewise.
  Var running_variance;
};
/// Normalises each channel by the batch's own statistics, and gives the running ones to store.
BatchNormStep batch_norm_training(const Operand& x, const Operand& scale, const Operand& bias,
                                  const Operand& running_mean, const Operand& running_variance, double momentum = 0.9,
                                  double epsilon = 1e-5);

/// How a window moves. Each list has one entry for each spatial axis; an empty one means the default.
struct WindowOptions {
  /// 1 by default. For pooling, the window's own size by default.
  Shape strides = {};
  /// Added to both ends of each axis; or, with twice as many entries, all the starts and then all the ends.
  Shape pads = {};
  /// The step between the elements of a window. 1 by default.
  Shape dilations = {};
  /// For convolutions: the independent groups that the channels fall into.
  std::int64_t groups = 1;
  /// For conv_transpose(): added to the end of each output axis.
  Shape output_padding = {};
};

/// Cross-correlates `x` [batch, in channels, spatial axes…] with `weights` [out channels, in channels / groups,
/// window…], which gives [batch, out channels, …]. An axis of length n becomes (n + pads - dilation · (window - 1) - 1)
/// / stride + 1 long. Throws if the channels do not match.
Var conv(const Operand& x, const Operand& weights, const WindowOptions& options = {});
/// The adjoint of conv(). `weights` is [in channels, out channels / groups, window…].
Var conv_transpose(const Operand& x, const Operand& weights, const WindowOptions& options = {});
/// The largest element of each window. Its gradient goes to the first of them.
Var max_pool(const Operand& x, const Shape& window, const WindowOptions& options = {});
/// The mean of each window, not counting padding.
Var average_pool(const Operand& x, const Shape& window, const WindowOptions& options = {});

}  // namespace spool
SPOOL_API_END
