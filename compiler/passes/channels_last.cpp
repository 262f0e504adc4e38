// The graph is traced again. Each of its values may then exist in either layout, and the other is made on demand, as a
// view. A convolution is held back for as long as the one reader of its result can be folded into it.
#include "passes/channels_last.hpp"

#include <cmath>
#include <spool/ops/linalg.hpp>

#include "core/shapes.hpp"
#include "graph/tracer.hpp"
#include "nn/depthwise.hpp"
#include "nn/pooling.hpp"
#include "nn/winograd.hpp"
#include "passes/image_operators.hpp"
#include "passes/specialize.hpp"
#include "reduce/folding.hpp"

namespace spool::detail {
namespace {

// A smaller convolution may become scalar code, and one with fewer filters leaves most lanes idle in either layout.
bool gains_by_channels_last(const Call& call) {
  if (!is_builtin<"Conv", "ConvInputGradient", "ConvWeightGradient">(call.op)) return false;
  const Convolution c = convolution_of(call);
  const bool is_adjoint = is_builtin<"ConvInputGradient">(call.op);
  return c.groups * (is_adjoint ? c.in_channels : c.out_channels) >= 8 && product(c.window.input) > 0 &&
         c.images * product(c.window.output) * c.groups * c.in_channels * c.out_channels * product(c.window.kernel) >=
             64;
}

bool has_elements_now(const Var& x) { return !is_abstract(tensor_of(x)); }

class LayoutChange {
 public:
  explicit LayoutChange(const GraphData& graph)
      : graph_(graph), first_(graph.values.size()), last_(graph.values.size()), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) ++readers_[input];
    }
    for (const ValueId output : graph.outputs) ++readers_[output];
  }

  GraphData run() && {
    for (const ValueId input : graph_.inputs) first_[input] = tracer_.add_input({}, graph_.type(input));
    for (const ValueId constant : graph_.constants) first_[constant] = graph_.type(constant);
    for (const Node& node : graph_.nodes) {
      const Scoped origin(context.origin, &node.origin);
      Vars types;
      for (const ValueId input : node.inputs) types.emplace_back(graph_.type(input));
      const Call call{*node.op, types, node.attrs, node.outputs};
      if (gains_by_channels_last(call) && is_builtin<"ConvWeightGradient">(call.op)) {
        first_[node.first_output] = weight_gradient(node, convolution_of(call));
      } else if (gains_by_channels_last(call)) {
        held_[node.first_output] = {&node, channels_first(node.inputs[1])};
      } else if (!fold_into_convolution(node) && !apply_channels_last(node, call)) {
        Vars inputs;
        for (const ValueId input : node.inputs) inputs.push_back(channels_first(input));
        apply({*node.op, inputs, node.attrs, node.outputs}, &first_[node.first_output]);
        // Models such as ConvNeXt put the channels last themselves, between convolutions.
        if (is_builtin<"Transpose">(call.op) && call.rank() > 2 && call.attrs.find("perm") &&
            call.integers("perm") == to_channels_first(call.rank()) && !has_elements_now(inputs[0]))
          last_[node.first_output] = inputs[0];
      }
    }
    Vars outputs;
    for (const ValueId output : graph_.outputs) outputs.push_back(channels_first(output));
    GraphData changed = tracer_.finish(outputs);
    prune(changed);
    return changed;
  }

 private:
  // The fields are in the order in which they apply.
  struct Held {
    const Node* convolution;
    Var weights, bias, addend;
    std::optional<double> low, high;
  };

  const Shape& shape(ValueId id) const { return header(graph_.type(id)).shape; }
  bool is_channels_last(ValueId id) const { return last_[id].defined() || held_.contains(id); }

  Var channels_first(ValueId id) {
    if (!first_[id].defined()) first_[id] = transpose(channels_last(id), to_channels_first(std::ssize(shape(id))));
    return first_[id];
  }

  // A value that is broadcast may lack leading axes of `rank`.
  Var channels_last(ValueId id, std::int64_t rank = 0) {
    if (const auto held = held_.extract(id)) last_[id] = convolve(held.mapped());
    rank = std::max(rank, std::ssize(shape(id)));
    if (last_[id].defined() && rank == last_[id].rank()) return last_[id];
    if (shape(id).empty()) return channels_first(id);
    return transpose(reshape(channels_first(id), concatenated(Shape(rank - shape(id).size(), 1), shape(id))),
                     to_channels_last(rank));
  }

  Var convolve(const Held& held) {
    const Node& node = *held.convolution;
    const Scoped origin(context.origin, &node.origin);
    const ValueId x = node.inputs[0];
    Vars operands;
    for (const ValueId input : node.inputs) operands.emplace_back(graph_.type(input));
    const PackedConvolution convolution{convolution_of({*node.op, operands, node.attrs}),
                                        is_builtin<"ConvInputGradient">(*node.op)};
    const bool is_fixed = has_elements_now(held.weights), is_adjoint = convolution.is_adjoint;
    const std::int64_t side = best_winograd_side(convolution, !is_fixed);
    const bool is_planar = !is_adjoint && !is_channels_last(x) && side == 0 && !is_depthwise(convolution);
    Attrs attrs = node.attrs.with("image", shape(is_adjoint ? node.first_output : x))
                      .with("filters", dims(held.weights))
                      .with("winograd", side)
                      .with("adjoint", is_adjoint);
    const auto pack = [&] { return pack_filters()({&held.weights, 1}, attrs); };
    Vars inputs = {is_planar ? channels_first(x) : channels_last(x), computed_if(is_fixed, pack),
                   held.bias.defined() ? held.bias : Var(zeros({shape(node.first_output)[1]}, convolution.dtype))};
    if (held.addend.defined()) inputs.push_back(held.addend);
    if (held.low) attrs = attrs.with("low", *held.low);
    if (held.high) attrs = attrs.with("high", *held.high);
    return convolution_channels_last()(inputs, attrs.with("planar", is_planar));
  }

  Var weight_gradient(const Node& node, const Convolution& c) {
    const ValueId dy = node.inputs[0], x = node.inputs[1];
    const Shape& filters = shape(node.first_output);
    // Filters of one tap that see every position are a matrix. Its longer side fills the registers best.
    if (c.groups == 1 && product(c.window.kernel) == 1 && c.window.output == c.window.input &&
        product(c.window.strides) == 1 && is_channels_last(x)) {
      const Var a = flatten(channels_last(dy), -1), b = flatten(channels_last(x), -1);
      return reshape(c.in_channels >= std::min<Dim>(c.out_channels, 64) ? matmul(transpose(a), b)
                                                                        : transpose(matmul(transpose(b), a)),
                     filters);
    }
    const bool is_planar = !is_channels_last(x) && !is_depthwise(c);
    return weight_gradient_channels_last()(
        Vars{channels_last(dy), is_planar ? channels_first(x) : channels_last(x)},
        node.attrs.with("image", shape(x)).with("filters", filters).with("planar", is_planar));
  }

  template <class Compute>
  static Var computed_if(bool is_constant, const Compute& compute) {
    const Scoped tracing(context.top, is_constant ? nullptr : context.top);
    return compute();
  }

  bool fold_into_convolution(const Node& node) {
    if (!node.op->pointwise || node.inputs.size() > 2) return false;
    for (std::size_t side = 0; side < node.inputs.size(); ++side) {
      const ValueId input = node.inputs[side];
      if (!held_.contains(input) || readers_[input] != 1 || shape(input) != shape(node.first_output)) continue;
      Held held = held_.at(input);
      if (!fold_limit(held, node, side) && !fold_arithmetic(held, node, side)) continue;
      held_.erase(input);
      held_[node.first_output] = held;
      return true;
    }
    return false;
  }

  bool fold_limit(Held& held, const Node& node, std::size_t side) const {
    const ValueId other = node.inputs[node.inputs.size() - 1 - side];
    const bool is_relu = is_builtin<"Relu">(*node.op);
    if (!is_relu && !(graph_.is_constant(other) && shape(other).empty())) return false;
    const double limit = is_relu ? 0 : graph_.type(other).item();
    const bool is_low = (is_relu || is_builtin<"Max">(*node.op)) && !held.low;
    if (held.high || std::isnan(limit) || !(is_low || is_builtin<"Min">(*node.op))) return false;
    (is_low ? held.low : held.high) = limit;
    return true;
  }

  bool fold_arithmetic(Held& held, const Node& node, std::size_t side) {
    const OpDef& op = *node.op;
    if (node.inputs.size() != 2 || held.addend.defined() || held.low || held.high) return false;
    const ValueId other = node.inputs[1 - side];
    const Shape& whole = shape(node.first_output);
    Shape per_channel(whole.size(), 1);
    per_channel[1] = whole[1];
    if (broadcast(shape(other), per_channel) != per_channel || is_channels_last(other)) {
      if (!is_builtin<"Add">(op) || shape(other) != whole || !is_channels_last(other)) return false;
      held.addend = channels_last(other);
      return true;
    }
    const bool shifts = is_builtin<"Add">(op) || (is_builtin<"Sub">(op) && side == 0);
    const bool scales = is_builtin<"Mul">(op) && graph_.is_constant(other) && has_elements_now(held.weights) &&
                        is_builtin<"Conv">(*held.convolution->op);
    if (!shifts && !scales) return false;
    const Var values = channels_first(other);
    const auto as_vector = [&] { return reshape(expand(values, per_channel), {whole[1]}); };
    if (scales) {
      const EagerScope eagerly;
      const Var weights = held.weights * reshape(as_vector(), concatenated({whole[1]}, Shape(whole.size() - 1, 1)));
      if (!std::isfinite(sum(abs(weights)).item())) return false;
      held.weights = weights;
    }
    const Var bias = held.bias.defined() ? held.bias : Var(zeros({whole[1]}, values.dtype()));
    held.bias = op(Vars{bias, as_vector()});
    return true;
  }

  bool apply_channels_last(const Node& node, const Call& call) {
    const OpDef& op = *node.op;
    const Shape& result = shape(node.first_output);
    const auto leads = [&](ValueId input) {
      return is_channels_last(input) && (!op.pointwise || shape(input) == result);
    };
    if (std::ranges::none_of(node.inputs, leads)) return false;
    const std::int64_t rank = std::ssize(op.pointwise ? result : shape(node.inputs[0]));
    const auto inputs = [&] {
      Vars all;
      for (const ValueId input : node.inputs) all.push_back(channels_last(input, rank));
      return all;
    };
    Var& output = last_[node.first_output];
    if (op.pointwise) {
      output = op(inputs(), node.attrs);
    } else if (is_builtin<"Concat">(op)) {
      output = op(inputs(), node.attrs.with("axis", to_channels_first(rank)[call.axis()]));
    } else if (is_builtin<"MaxPool">(op) ||
               (is_builtin<"AveragePool">(op) && product(call.integers("kernel_shape")) <= 256)) {
      output = pooling_channels_last()(inputs(), node.attrs.with("kind", op.name).with("image", call.shape()));
    } else if (is_builtin<"MaxPoolGradient", "AveragePoolGradient">(op) &&
               max_readers(pooling_windows(call)) <= kMaxPlainTerms) {
      const bool is_max = is_builtin<"MaxPoolGradient">(op);
      output = pooling_gradient_channels_last()(
          is_max ? inputs() : Vars{channels_last(node.inputs[0])},
          node.attrs.with("kind", std::string(is_max ? "MaxPool" : "AveragePool")).with("image", result));
    } else if (const std::optional<Folding> folding = as_folding(call)) {
      return reduce(node, folding->kept);
    }
    return output.defined();
  }

  bool reduce(const Node& node, const Shape& kept) {
    const ValueId input = node.inputs[0];
    Axes axes;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if (kept[axis] != shape(input)[axis]) axes.push_back(to_channels_first(std::ssize(kept))[axis]);
    }
    if (axes.empty() || !is_channels_last(input)) return false;
    const Var result =
        is_builtin<"ExpandGradient">(*node.op)
            ? sum(channels_last(input), axes, true)
            : (*node.op)(Vars{channels_last(input)}, node.attrs.with("axes", axes).with("keepdims", true));
    if (shape(node.first_output) == kept) {
      last_[node.first_output] = result;
    } else {
      first_[node.first_output] =
          reshape(transpose(result, to_channels_first(result.rank())), shape(node.first_output));
    }
    return true;
  }

  const GraphData& graph_;
  Tracer tracer_{Tracer::Scope::top_level};
  /// By value: with its channels first, and with them last if it was computed that way.
  Vars first_, last_;
  std::vector<int> readers_;
  std::map<ValueId, Held> held_;
};

}  // namespace

void put_channels_last(GraphData& graph) {
  const auto has = [&](const OpDef& op) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) { return node.op == &op; });
  };
  if (!has(builtin<"Conv">()) && !has(builtin<"ConvInputGradient">())) return;
  const EagerScope apart_from_the_caller;
  std::vector<Tensor> inputs;
  for (const ValueId input : graph.inputs) inputs.push_back(graph.type(input));
  graph = LayoutChange(graph).run();
  graph = specialize(graph, inputs);
}

}  // namespace spool::detail
