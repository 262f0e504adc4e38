// Conv and its two gradients. Each computes one of X, W and Y from the other two, so the three are closed under
// differentiation.
#include "core/batching.hpp"
#include "nn/convolution_kernels.hpp"
#include "nn/windows_emit.hpp"

namespace spool {
namespace detail {
namespace {

enum class Role { x, w, y };

// The roles of the inputs. A gradient's third input gives the shape of its result.
struct Roles {
  Role inputs[3];

  Role result() const { return inputs[2]; }
  std::size_t find(Role role) const { return std::find(inputs, inputs + 3, role) - inputs; }
};
constexpr Roles kRoles[] = {
    {{Role::y, Role::w, Role::x}}, {{Role::y, Role::x, Role::w}}, {{Role::x, Role::w, Role::y}}};
constexpr const Roles& roles_for(Role result) { return kRoles[static_cast<int>(result)]; }

// Computes `result` from the values of the other two roles. Its own value gives only a shape.
Var compute(Role result, const Var& x, const Var& w, const Var& y, const Attrs& attrs) {
  if (result == Role::y) return op<"Conv">({x, w}, attrs);
  return result == Role::x ? op<"ConvInputGradient">({y, w, x}, attrs) : op<"ConvWeightGradient">({y, x, w}, attrs);
}

Convolution describe_convolution(const Call& call, const Roles& roles) {
  const Shape& x = call.shape(roles.find(Role::x));
  const Shape& w = call.shape(roles.find(Role::w));
  call.require(w.size() == x.size() && w.size() >= 3, "an input of shape {} does not fit weights of shape {}", x, w);
  const Window window(call, x, part(w, 2, w.size()));
  call.require(!call.has("kernel_shape") || may_equal(call.integers("kernel_shape"), window.kernel),
               "kernel_shape differs from weights of shape {}", w);
  std::int64_t groups = call.integer("group");
  call.require(groups >= 0, "group is {}", groups);
  if (!is_known({x[1], w[0], w[1]})) return {call.dtype(), window, x[0]};
  // With no channels and no filters, as under a vmap over no examples, there are no groups and every result is empty.
  if (groups == 0 && x[1] == 0 && w[0] == 0) return {call.dtype(), window, x[0], 1, 0, 0};
  if (groups == 0) groups = w[1] == 0 ? 1 : std::max<Dim>(x[1] / w[1], 1);
  call.require(x[1] % groups == 0 && x[1] / groups == w[1] && w[0] % groups == 0,
               "an input of shape {} does not fit weights of shape {} with group {}", x, w, groups);
  return {call.dtype(), window, x[0], groups, w[1], w[0] / groups};
}

Types infer(const Call& call, const Roles& roles) {
  const Convolution convolution = describe_convolution(call, roles);
  const Dim filters = call.shape(roles.find(Role::w))[0];
  const Shape y = concatenated({convolution.images, filters}, convolution.window.output);
  if (roles.result() != Role::y) {
    call.require(may_equal(y, call.shape(0)), "dY has shape {}, but the convolution gives {}", call.shape(0), y);
    return {call.type(2)};
  }
  if (call.size() > 2)
    call.require(may_equal(call.shape(2), {filters}), "the bias has shape {}, for {} filters", call.shape(2), filters);
  return {{call.dtype(), y}};
}

// With shared weights, the examples become more images. With mapped weights, each example becomes a further group.
Vars batch(const Batched& call, const Roles& roles) {
  const bool shares_weights = roles.result() != Role::w && !call.mapped[roles.find(Role::w)];
  Vars inputs;
  Var images;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Var whole = with_batch(call, i);
    if (roles.inputs[i] == Role::w) {
      inputs.push_back(shares_weights ? call[i] : merge_front(whole));
      continue;
    }
    images = whole;
    inputs.push_back(shares_weights ? merge_front(whole)
                                    : reshape(swap_axes(whole, 0, 1),
                                              {extent(whole, 1), call.count * extent(whole, 2), shape_of(whole, 3)}));
  }
  if (shares_weights) return {split_front(call.op(inputs, call.attrs), images)};
  const Var result = call.op(inputs, call.attrs.with("group", 0));
  const Var weights = with_batch(call, roles.find(Role::w));
  if (roles.result() == Role::w) return {split_front(result, weights)};
  const Var channels = roles.result() == Role::y ? extent(weights, 1) : extent(with_batch(call, 2), 2);
  return {swap_axes(reshape(result, {extent(result, 0), call.count, channels, shape_of(result, 2)}), 0, 1)};
}

Var add_bias(const Var& y, const Var& bias) { return y + unsqueeze(bias, axis_range(1, y.rank() - 1)); }

std::vector<AttrSpec> convolution_attrs() {
  std::vector<AttrSpec> attrs = window_attrs();
  attrs.push_back(integer_attr("group", 1));
  attrs.push_back(optional_attr("kernel_shape", AttrKind::integers));
  return attrs;
}

OpDef member(OpDef definition, Role result, Kernel (*bind)(const Convolution&), void (*emit)(const Emission&)) {
  const Roles& roles = roles_for(result);
  definition.types = kFloats;
  definition.attrs = convolution_attrs();
  if (result != Role::y) definition.shape_only = {2};
  definition.infer = [&roles](const Call& call) { return infer(call, roles); };
  definition.execution.bind = [&roles, bind](const Call& call, const Types&) {
    return bind(describe_convolution(call, roles));
  };
  definition.execution.emit = emit;
  definition.derivative.saves_inputs = {0, 1};
  definition.derivative.vjp = each_input([&roles](const Backward& call, std::size_t input) {
    const auto value = [&](Role role) { return role == roles.result() ? call.cotangent() : call[roles.find(role)]; };
    return compute(roles.inputs[input], value(Role::x), value(Role::w), value(Role::y), call.attrs);
  });
  definition.derivative.bilinear = true;
  definition.batch = [&roles](const Batched& call) { return batch(call, roles); };
  return definition;
}

Vars lower_transposed(const Call& call) {
  const Var &x = call[0], &w = call[1];
  call.require(x.rank() == w.rank() && x.rank() >= 3, "an input of shape {} does not fit weights of shape {}", dims(x),
               dims(w));
  call.require(call.integer("group") >= 1, "group is {}", call.integer("group"));
  const std::size_t rank = call.rank() - 2;
  const Shape pads = window_list(call, "pads", 2 * rank, 0);
  const Shape strides = window_list(call, "strides", rank, 1);
  Shape extra = window_list(call, "output_padding", rank, 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    call.require(extra[axis] < strides[axis], "output_padding must be smaller than the strides {}", strides);
    extra[axis] += 1 - pads[axis] - pads[axis + rank];
  }
  const Var space = (shape_of(x, 2) - 1) * to_tensor(strides) +
                    (shape_of(w, 2) - 1) * to_tensor(window_list(call, "dilations", rank, 1)) + to_tensor(extra);
  const Var like = filled(0, x.dtype(), {extent(x, 0), extent(w, 1) * call.integer("group"), max(space, 0)});
  const Var y = compute(Role::x, like, w, x, call.attrs.without("output_padding"));
  return {call.size() > 2 ? add_bias(y, call[2]) : y};
}

AxisLabels convolution_axes(const Call& call, const Types& outputs) { return label_image(call, outputs, 1); }

template <Role Result>
std::vector<std::vector<std::int64_t>> convolution_sources(const Call& call, std::size_t axis) {
  return describe_convolution(call, roles_for(Result)).window.sources(axis, Result == Role::x);
}

}  // namespace

Convolution convolution_of(const Call& call) {
  if (is_builtin<"Conv">(call.op)) return describe_convolution(call, roles_for(Role::y));
  return describe_convolution(call, roles_for(is_builtin<"ConvInputGradient">(call.op) ? Role::x : Role::w));
}

OpList convolution_operators() {
  std::vector<AttrSpec> transposed_attrs = convolution_attrs();
  transposed_attrs.front() = optional_attr("output_padding", AttrKind::integers);  // In place of auto_pad.
  return {
      member({.name = "Conv",
              .doc = "The cross-correlation of X [batch, channels, …] with W [filters, channels / group, …]. A group "
                     "of 0 is inferred from the shapes.",
              .signature = "X, W, [bias]",
              .inputs = {2, 3},
              .lower = [](const Call& call) -> Vars {
                return {add_bias(op<"Conv">({call[0], call[1]}, call.attrs), call[2])};
              },
              .rules_cover = [](const Call& call) { return call.size() == 2; },
              .structure = {.kind = Structure::convolution,
                            .axes = convolution_axes,
                            .window = convolution_sources<Role::y>}},
             Role::y, bind_convolution, emit_conv),
      member({.name = "ConvInputGradient",
              .doc = "The cotangent of Conv's X.",
              .signature = "dY, W, X",
              .inputs = {3},
              .structure = {.kind = Structure::convolution, .window = convolution_sources<Role::x>}},
             Role::x, bind_input_gradient, emit_conv_input_gradient),
      member(
          {.name = "ConvWeightGradient", .doc = "The cotangent of Conv's W.", .signature = "dY, X, W", .inputs = {3}},
          Role::w, bind_weight_gradient, emit_conv_weight_gradient),
      {.name = "ConvTranspose",
       .doc = "The adjoint of Conv, with W [channels, filters / group, …].",
       .signature = "X, W, [bias]",
       .inputs = {2, 3},
       .types = kFloats,
       .attrs = transposed_attrs,
       .lower = lower_transposed,
       .structure = {.axes = convolution_axes}},
  };
}

}  // namespace detail

using namespace detail;

Var conv(const Operand& x, const Operand& weights, const WindowOptions& options) {
  if (!options.output_padding.empty()) fail("Conv: output_padding is only for conv_transpose()");
  return op<"Conv">({var_of(x), var_of(weights)}, attrs_from(options, var_of(x).rank() - 2));
}

Var conv_transpose(const Operand& x, const Operand& weights, const WindowOptions& options) {
  return op<"ConvTranspose">({var_of(x), var_of(weights)}, attrs_from(options, var_of(x).rank() - 2));
}

}  // namespace spool
