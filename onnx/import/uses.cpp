// A forward pass notes what each value is, such as a layer's result or a variance. A backward pass then names each use
// from its operator and from the other operands, and hands the uses of a rearranged value back to the original.
#include "import/uses.hpp"

#include <algorithm>

#include "proto/tensors.hpp"

namespace spool::detail::onnx {
namespace {

using FlowCall = Dataflow::Call;

bool is_one_of(const FlowCall& call, std::initializer_list<std::string_view> operators) {
  return std::find(operators.begin(), operators.end(), call.proto->op) != operators.end();
}

bool is_float_type(DataType type) { return type == DataType::float32 || type == DataType::float64 || is_half(type); }

bool rearranges(const FlowCall& call) {
  return is_one_of(call, {"Cast", "CastLike", "Concat", "Dropout", "Expand", "Flatten", "Gather", "Identity", "Reshape",
                          "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
}

bool multiplies(const FlowCall& call) { return is_one_of(call, {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}); }

bool is_norm(const FlowCall& call) {
  return is_one_of(call, {"BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization",
                          "RMSNormalization"});
}

// Whether no gradient passes to input `i`, or none that any framework trains by.
bool blocks_gradient(const FlowCall& call, std::size_t i) {
  if (is_one_of(call, {"Cast"})) {
    return std::any_of(call.proto->attributes.begin(), call.proto->attributes.end(), [](const AttributeProto& to) {
      return to.name == "to" && to.reference.empty() && !is_float_type(static_cast<DataType>(to.integer));
    });
  }
  if (is_one_of(call, {"BatchNormalization"})) return i >= 3;
  if (is_one_of(call, {"DequantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"})) return i >= 1;
  if (is_one_of(call, {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"})) return i >= 1;
  if (is_one_of(call, {"CastLike", "Dropout", "Pad", "Resize", "RotaryEmbedding", "STFT", "Upsample"})) return i >= 1;
  return is_one_of(
      call, {"ArgMax", "ArgMin", "Ceil", "Equal",       "EyeLike",         "Floor",   "Greater", "GreaterOrEqual",
             "IsInf",  "IsNaN",  "Less", "LessOrEqual", "MelWeightMatrix", "NonZero", "OneHot",  "Range",
             "Round",  "Shape",  "Sign", "Size"});
}

struct Facts {
  const FlowCall* producer = nullptr;
  /// It depends on the elements of an input.
  bool varies = false;
  /// It depends on a float input or initializer, unlike a literal or a position.
  bool real = false;
  /// It is a layer's result, or a sum or multiple of such results.
  bool embedded = false;
  /// It depends on the inputs only through a sum or a mean. A deviation is the root of such a value.
  bool pooled = false;
  bool deviation = false;
  /// It was divided by a deviation.
  bool normalized = false;

  // These come from the backward pass.
  bool feeds_layer = false;
  bool feeds_residual_sum = false;
  bool gets_bias = false;
  bool gets_normalized = false;
  bool gets_rooted = false;
  Uses uses;

  /// It comes from initializers, and from no input.
  bool is_stored() const { return real && !varies; }
};

class UseFinder {
 public:
  explicit UseFinder(const Dataflow& flow) : facts_(flow.values) {
    for (const auto& [tensor, value] : flow.initializers) facts_[value].real = is_float_type(tensor->type);
    for (const auto& [value, input] : flow.inputs) {
      facts_[value].varies = true;
      facts_[value].real = input->type == DataType::undefined || is_float_type(input->type);
    }
    for (const FlowCall& call : flow.calls) look_forward(call);
    std::sort(computing_nodes_.begin(), computing_nodes_.end());
    for (const std::size_t output : flow.outputs) facts_[output].uses |= Use::other;
    for (auto call = flow.calls.rbegin(); call != flow.calls.rend(); ++call) look_back(*call);
  }

  Uses uses_of(std::size_t value) const { return facts_[value].uses; }

 private:
  const Facts& input(const FlowCall& call, std::size_t i) const { return facts_[call.input(i)]; }

  template <class Test>
  bool any_input(const FlowCall& call, Test test) const {
    return std::any_of(call.inputs.begin(), call.inputs.end(),
                       [&](std::size_t value) { return std::invoke(test, facts_[value]); });
  }

  bool is_layer(const FlowCall& call) const {
    if (is_one_of(call, {"Gather"})) return input(call, 0).is_stored();
    return is_one_of(call, {"GRU", "LSTM", "RNN"}) || (multiplies(call) && any_input(call, &Facts::is_stored));
  }

  // Exporters write group norm as an instance norm of the reshaped input, with a scale of 1 and a bias of 0.
  bool is_group_norm(const FlowCall& call) const {
    const FlowCall* before = input(call, 0).producer;
    return is_one_of(call, {"InstanceNormalization"}) && before && is_one_of(*before, {"Reshape"});
  }

  // Whether a node does all the work of its module, as in nn.Linear. Where modules are not recorded, every node does.
  bool is_own_module(const FlowCall& call) const {
    const std::string_view path = scope_of(*call.proto);
    const auto first = std::lower_bound(computing_nodes_.begin(), computing_nodes_.end(), path);
    return path.empty() || computing_nodes_.end() - first < 2 || !first[1].starts_with(path);
  }

  void look_forward(const FlowCall& call) {
    Facts result;
    result.producer = &call;
    for (std::size_t i = 0; i < call.inputs.size() && !is_one_of(call, {"Shape", "Size"}); ++i) {
      if (i > 0 && is_one_of(call, {"CastLike"})) break;
      result.varies = result.varies || input(call, i).varies;
      result.real = result.real || input(call, i).real;
    }
    const Facts &a = input(call, 0), &b = input(call, 1);
    const bool moves = rearranges(call), scales = is_one_of(call, {"Div", "Mul"}), adds = is_one_of(call, {"Add"});
    result.embedded =
        is_layer(call) || ((moves || adds || (scales && !(a.real && b.real))) && any_input(call, &Facts::embedded));
    result.pooled = result.varies && (is_one_of(call, {"ReduceL2", "ReduceMean", "ReduceSum"}) ||
                                      (!multiplies(call) && !any_input(call, [](const Facts& operand) {
                                        return operand.varies && !operand.pooled;
                                      })));
    result.deviation = result.pooled && (is_one_of(call, {"ReduceL2", "Sqrt"}) || any_input(call, &Facts::deviation) ||
                                         (is_one_of(call, {"Pow"}) && !b.varies));
    result.normalized = (is_norm(call) && (!b.real || is_group_norm(call))) ||
                        (scales && !result.pooled && (a.deviation || b.deviation)) || (moves && a.normalized) ||
                        (scales && a.varies != b.varies && (a.normalized || b.normalized));
    for (const std::size_t output : call.outputs) facts_[output] = result;
    if (result.real && !moves && !adds && !is_one_of(call, {"Pad"})) computing_nodes_.push_back(call.proto->name);
  }

  void look_back(const FlowCall& call) {
    Facts result;
    for (const std::size_t output : call.outputs) {
      result.uses |= facts_[output].uses;
      result.feeds_layer = result.feeds_layer || facts_[output].feeds_layer;
    }
    if (result.uses.empty()) return;
    const Operands operands{any_input(call, &Facts::embedded), count_real(call)};
    const bool feeds_layer = result.feeds_layer || is_layer(call);
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.inputs[i] == Dataflow::kAbsent || blocks_gradient(call, i)) continue;
      Facts& operand = facts_[call.inputs[i]];
      const Facts& other = input(call, i == 0 ? 1 : 0);
      operand.uses |= use_in(call, i, result.uses, operands);
      operand.feeds_layer = operand.feeds_layer || feeds_layer;
      if (is_one_of(call, {"Add"})) {
        operand.feeds_residual_sum = operand.feeds_residual_sum || other.varies;
        operand.gets_bias = operand.gets_bias || (other.is_stored() && takes_bias_from(operand, call));
      } else if (rearranges(call)) {
        operand.feeds_residual_sum = operand.feeds_residual_sum || facts_[call.output()].feeds_residual_sum;
      } else if (is_one_of(call, {"Div", "Mul"})) {
        operand.gets_normalized = operand.gets_normalized || other.deviation;
      } else if (is_one_of(call, {"Sqrt"})) {
        operand.gets_rooted = true;
      }
    }
  }

  /// What holds for a node's inputs as a whole.
  struct Operands {
    bool any_embedded;
    std::ptrdiff_t real;
  };

  std::ptrdiff_t count_real(const FlowCall& call) const {
    return std::count_if(call.inputs.begin(), call.inputs.end(), [&](std::size_t value) { return facts_[value].real; });
  }

  bool takes_bias_from(const Facts& product, const FlowCall& sum) const {
    const FlowCall* layer = product.producer;
    return layer && multiplies(*layer) && layer->input(2) == Dataflow::kAbsent && is_layer(*layer) &&
           scope_of(*layer->proto) == scope_of(*sum.proto);
  }

  // `later` is the uses of the node's results.
  Uses use_in(const FlowCall& call, std::size_t i, Uses later, const Operands& operands) const {
    const Facts& result = facts_[call.output()];
    if (is_one_of(call, {"Cos", "Sin"})) return Use::frequency;
    if (is_one_of(call, {"Concat"}) && result.varies && later != Use::frequency)
      return operands.any_embedded && result.feeds_layer ? Use::token : Use::other;
    if (is_one_of(call, {"Gather"}) && i == 0 && is_own_module(call)) {
      // A fixed index only picks a part of a tensor.
      const Facts& indices = input(call, 1);
      if (indices.varies || (indices.producer && !is_one_of(*indices.producer, {"Constant"}))) later |= Use::lookup;
    }
    if (rearranges(call)) return later;
    if (later == Use::frequency && operands.real == 1 && is_one_of(call, {"Einsum", "MatMul", "Mul"})) return later;
    if (multiplies(call)) return use_in_product(call, i);
    if (is_one_of(call, {"GRU", "LSTM", "RNN"})) return (i >= 1 && i <= 3) || i == 7 ? Use::layer : Use::other;
    if (is_one_of(call, {"PRelu"}) && i == 1) return Use::layer;
    if (is_norm(call) && i >= 1) return is_group_norm(call) ? Use::setting : Use::norm_input;
    if (is_one_of(call, {"Clip", "Pow", "Where"}) && i >= 1) return Use::setting;
    if (!is_one_of(call, {"Add", "Div", "Mul", "Sub"})) return Use::other;
    // Of two stored operands, either may be the weight.
    if (!result.varies && operands.real == 1) return later;
    return use_in_arithmetic(call, input(call, i == 0 ? 1 : 0));
  }

  Use use_in_product(const FlowCall& call, std::size_t i) const {
    // A stored left operand is what a layer is applied to, unless the right one is data.
    if (i == 0 && !input(call, 1).varies) return Use::other;
    const bool has_bias =
        facts_[call.output()].gets_bias || (!is_one_of(call, {"Einsum"}) && input(call, 2).is_stored());
    return has_bias || is_own_module(call) ? Use::layer : Use::product;
  }

  Uses use_in_arithmetic(const FlowCall& call, const Facts& other) const {
    const Facts& result = facts_[call.output()];
    if (is_one_of(call, {"Add"})) {
      if (takes_bias_from(other, call)) {
        // This may be a table of position embeddings, even if it follows a layer that has no bias.
        return result.feeds_layer ? Uses(Use::bias) |= Use::position : Use::bias;
      }
      if (other.normalized) return Use::norm_affine;
      if (other.embedded && result.feeds_layer) return Use::position;
      if (other.pooled && result.gets_rooted) return Use::epsilon;
    } else if (is_one_of(call, {"Mul"}) && other.varies) {
      if (other.normalized || result.gets_normalized) return Use::norm_affine;
      if (other.embedded && result.feeds_residual_sum) return Use::layer_scale;
    }
    return Use::other;
  }

  std::vector<Facts> facts_;
  /// The names of the nodes that do more than move elements or add a bias.
  std::vector<std::string_view> computing_nodes_;
};

}  // namespace

std::unordered_map<const TensorProto*, Uses> find_uses(const Dataflow& flow) {
  const UseFinder finder(flow);
  std::unordered_map<const TensorProto*, Uses> uses;
  for (const auto& [tensor, value] : flow.initializers) {
    if (is_float_type(tensor->type)) uses[tensor] = finder.uses_of(value);
  }
  return uses;
}

}  // namespace spool::detail::onnx
