// Windows, Fourier transforms and the mel scale. All are computed in float64.
#include <numbers>
#include <spool/ops/fft.hpp>

#include "import/rules/arithmetic.hpp"
#include "import/rules/lists.hpp"

namespace spool::detail::onnx {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;

Var real_input(const OnnxNode& node, std::size_t i) { return cast(single_element(setting_input(node, i)), float64); }

Var count_input(const OnnxNode& node, std::size_t i) {
  if (const std::optional<std::int64_t> count = known_integer(node[i]); count && *count < 1)
    fail("input {} is {}, but must be positive", i, *count);
  return cast(single_element(node[i]), int64);
}

Var cosine_window(OnnxNode& node, double level, double first, double second) {
  const Var size = count_input(node, 0);
  const Var period = cast(node.flag("periodic", true) ? size : size - 1, float64);
  const Var phase = cast(arange(size), float64) * kFullTurn / period;
  return cast(level - first * cos(phase) + second * cos(2 * phase), node.dtype("output_datatype", float32));
}

Results import_hamming_window(OnnxNode& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  const double alpha = node.number("alpha", 0.54F), beta = node.number("beta", 0.46F);
  return cosine_window(node, alpha, beta, 0);
}

// The transform of `x` [..., samples, 1 or 2]. Samples that are missing count as zeros.
Var fourier_transform(const Var& x, const Var& length, bool inverse, bool onesided) {
  const Dim parts = dims(x).back();
  if (parts != 1 && parts != 2) fail("the signal's last size must be 1 or 2, but its shape is {}", dims(x));
  if (onesided && parts != (inverse ? 2 : 1)) fail("a one-sided spectrum is that of a real signal");
  if (onesided && inverse) return unsqueeze(irfft(x, length), {-1});
  Var signal = x;
  if (const Dim samples = dims(x)[x.rank() - 2]; known_integer(length) != samples) {
    signal = slice(x, -2, 0, length);
    signal =
        concat({signal, filled(0, x.dtype(), shape_with(signal, x.rank() - 2, {length - extent(signal, -2)}))}, -2);
  }
  if (onesided) return rfft(squeeze(signal, {-1}));
  if (parts == 1) signal = concat({signal, zeros_like(signal)}, -1);
  return inverse ? ifft(signal) : fft(signal);
}

Results import_dft(OnnxNode& node) {
  const Var& x = node[0];
  const std::int64_t given = node.opset() < 20   ? node.integer("axis", 1)
                             : node.has_input(2) ? node.constant(2, "axis").item<std::int64_t>()
                                                 : -2;
  const std::int64_t axis = OnnxNode::resolve(given, x.rank());
  if (axis == x.rank() - 1) fail("the last axis holds the parts of a number, and cannot be transformed");
  const bool inverse = node.flag("inverse"), onesided = node.flag("onesided");
  const Var size = single_element(extent(x, axis));
  const Var length = node.has_input(1) ? count_input(node, 1) : inverse && onesided ? 2 * (size - 1) : size;
  return move_axis(fourier_transform(move_axis(x, axis, -2), length, inverse, onesided), -2, axis);
}

Results import_stft(OnnxNode& node) {
  const Var& signal = node[0];
  if (signal.rank() != 3) fail("the signal has shape {}, but needs three axes", dims(signal));
  if (node.has_input(2) ? node[2].rank() != 1 : !node.has_input(3)) fail("it needs a window vector or a frame length");
  const Var length = node.has_input(3) ? count_input(node, 3) : single_element(extent(node[2], 0));
  const Var starts = arange(0, single_element(extent(signal, 1)) - length + 1, count_input(node, 1));
  Var frames = gather(signal, unsqueeze(starts, {1}) + arange(length), 1);
  if (node.has_input(2)) frames *= reshape(node.literal(2), {length, 1});
  return fourier_transform(frames, length, false, node.flag("onesided", true));
}

// Each column is a triangle over three neighbouring edges, which are evenly spaced in mels and rounded down to bins.
Results import_mel_weights(OnnxNode& node) {
  const Var bands = count_input(node, 0), length = count_input(node, 1);
  const auto mels = [&](std::size_t i) { return log1p(real_input(node, i) / 700); };
  const Var lowest = mels(3), spacing = (mels(4) - lowest) / cast(bands + 2, float64);
  const auto edges = [&](int first) {
    const Var hertz = 700 * expm1(lowest + spacing * cast(arange(bands) + first, float64));
    return floor(cast(length + 1, float64) * hertz / real_input(node, 2));
  };
  const Var left = edges(0), peak = edges(1), right = edges(2);
  const Var bins = unsqueeze(cast(arange(length / 2 + 1), float64), {1});
  const Var slopes = where(bins < peak, (bins - left) / max(peak - left, 1), (right - bins) / max(right - peak, 1));
  return cast(where(bins == peak, 1, relu(slopes)), node.dtype("output_datatype", float32));
}

}  // namespace

Rules signal_rules() {
  return {
      {"HannWindow", {1}, [](OnnxNode& n) -> Results { return cosine_window(n, 0.5, 0.5, 0); }},
      {"HammingWindow", {1}, import_hamming_window},
      {"BlackmanWindow", {1}, [](OnnxNode& n) -> Results { return cosine_window(n, 0.42, 0.5, 0.08); }},
      {"DFT", {1, 3}, import_dft, "The axis must be constant"},
      {"STFT", {2, 4}, import_stft},
      {"MelWeightMatrix", {5}, import_mel_weights},
  };
}

}  // namespace spool::detail::onnx
