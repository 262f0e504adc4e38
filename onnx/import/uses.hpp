// How a model uses each of its initializers. That is the evidence of which are weights, where no exporter recorded it.
#pragma once

#include "import/dataflow.hpp"

namespace spool::detail::onnx {

/// Each holds for a tensor as it is, or after it is reshaped, sliced, cast or scaled by a literal.
enum class Use {
  /// The weights or bias of a convolution, a linear layer, a recurrent layer or PRelu.
  layer,
  /// The scale or bias input of a normalisation operator.
  norm_input,
  /// Scales or shifts the result of a normalisation that is written out.
  norm_affine,
  /// The table of an embedding layer.
  lookup,
  /// A factor of a product or convolution that is not a layer of its own.
  product,
  /// Added to the product of a layer that has no other bias.
  bias,
  /// Scales a layer's result just before a residual sum.
  layer_scale,
  /// Added to embeddings that go on to further layers.
  position,
  /// Joined to such embeddings, as a class token is.
  token,
  /// Multiplies positions, to give the angles of sines and cosines.
  frequency,
  /// Added to a variance.
  epsilon,
  /// Where programs nearly always have a literal, such as an exponent or the bounds of Clip.
  setting,
  /// Anything else that a gradient could reach.
  other,
};

/// A set of uses. It is empty for a tensor that no gradient reaches, such as a statistic, or a mask that is compared.
class Uses {
 public:
  Uses() = default;
  Uses(Use use) : bits_(1U << static_cast<unsigned>(use)) {}

  bool empty() const { return bits_ == 0; }
  bool has(Use use) const { return (bits_ & Uses(use).bits_) != 0; }
  Uses& operator|=(Uses more) {
    bits_ |= more.bits_;
    return *this;
  }
  Uses without(Use use) const {
    Uses rest;
    rest.bits_ = bits_ & ~Uses(use).bits_;
    return rest;
  }
  friend bool operator==(Uses, Uses) = default;

 private:
  unsigned bits_ = 0;
};

/// The uses of every float initializer.
std::unordered_map<const TensorProto*, Uses> find_uses(const Dataflow& flow);

}  // namespace spool::detail::onnx
