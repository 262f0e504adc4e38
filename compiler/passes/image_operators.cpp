#include "passes/image_operators.hpp"

#include "core/builtins.hpp"
#include "nn/channels_last.hpp"
#include "nn/pooling.hpp"

namespace spool::detail {
namespace {

Var stand_in(const Call& call, std::string_view shape) { return make_abstract(call.dtype(), call.integers(shape)); }

Shape with_channels_last(const Shape& shape) {
  return concatenated(concatenated({shape[0]}, part(shape, 2, shape.size())), {shape[1]});
}

PackedConvolution packed_convolution_of(const Call& call) {
  const Var operands[] = {stand_in(call, "image"), stand_in(call, "filters")};
  return {convolution_of({builtin<"Conv">(), operands, call.attrs}),
          call.flag("adjoint"),
          call.flag("planar"),
          call.integer("winograd"),
          call.size() > 3,
          call.number("low"),
          call.number("high")};
}

// The shapes of x and of y, as the operator has them.
std::pair<Shape, Shape> image_shapes(const Call& call, const PackedConvolution& c) {
  const Shape& image = call.integers("image");
  return {c.is_planar ? image : with_channels_last(image),
          with_channels_last(concatenated({c.images, c.groups * c.out_channels}, c.window.output))};
}

Types infer_packed_convolution(const Call& call) {
  const PackedConvolution c = packed_convolution_of(call);
  auto [source, result] = image_shapes(call, c);
  if (c.is_adjoint) std::swap(source, result);
  call.require(call.shape(0) == source && call.shape(1) == Shape{packed_size(c)} &&
                   call.shape(2) == Shape{result.back()} && (!c.has_addend || call.shape(3) == result),
               "its inputs do not fit a result of shape {}", result);
  return {{call.dtype(), result}};
}

Types infer_weight_gradient(const Call& call) {
  const auto [x, y] = image_shapes(call, packed_convolution_of(call));
  call.require(call.shape(0) == y && call.shape(1) == x, "its inputs do not fit filters of shape {}",
               call.integers("filters"));
  return {{call.dtype(), call.integers("filters")}};
}

// The call of the pooling operator that this one stands for.
template <class Body>
auto as_pooling(const Call& call, const Body& body) {
  const Var image = stand_in(call, "image");
  return body(
      Call{call.text("kind") == "MaxPool" ? builtin<"MaxPool">() : builtin<"AveragePool">(), {&image, 1}, call.attrs});
}

Shape pooled_shape(const Call& call) {
  return as_pooling(call, [](const Call& plain) { return with_channels_last(plain.op.infer(plain)[0].shape); });
}

Types infer_pooling_channels_last(const Call& call) {
  call.require(call.shape() == with_channels_last(call.integers("image")), "x does not fit an image of shape {}",
               call.integers("image"));
  return {{call.dtype(), pooled_shape(call)}};
}

Types infer_pooling_gradient(const Call& call) {
  const Shape image = with_channels_last(call.integers("image"));
  call.require(call.shape() == pooled_shape(call) && (call.text("kind") != "MaxPool" || call.shape(1) == image),
               "its inputs do not fit an image of shape {}", image);
  return {{call.dtype(), image}};
}

std::vector<AttrSpec> packing_attrs() {
  constexpr double kNoLimit = std::numeric_limits<double>::infinity();
  std::vector<AttrSpec> attrs = builtin<"Conv">().attrs;
  attrs.insert(attrs.end(), {required_attr("image", AttrKind::integers), required_attr("filters", AttrKind::integers),
                             integer_attr("winograd", 0), flag_attr("planar", false), flag_attr("adjoint", false),
                             number_attr("low", -kNoLimit), number_attr("high", kNoLimit)});
  return attrs;
}

}  // namespace

const OpDef& pack_filters() {
  static const OpDef definition{
      .name = "PackFilters",
      .signature = "weights",
      .types = kFloats,
      .attrs = packing_attrs(),
      .infer = [](const Call& call) -> Types {
        return {{call.dtype(), {packed_size(packed_convolution_of(call))}}};
      },
      .execution = {.bind = [](const Call& call, const Types&) { return bind_packing(packed_convolution_of(call)); }},
      .derivative = {.kind = Derivative::missing}};
  return definition;
}

const OpDef& convolution_channels_last() {
  static const OpDef definition{
      .name = "ConvChannelsLast",
      .signature = "x, packed, bias, [addend]",
      .inputs = {3, 4},
      .types = kFloats,
      .attrs = packing_attrs(),
      .infer = infer_packed_convolution,
      .execution = {.bind = [](const Call& call,
                               const Types&) { return bind_packed_convolution(packed_convolution_of(call)); }},
      .derivative = {.kind = Derivative::missing}};
  return definition;
}

const OpDef& weight_gradient_channels_last() {
  static const OpDef definition{
      .name = "ConvWeightGradientChannelsLast",
      .signature = "dY, x",
      .inputs = {2},
      .types = kFloats,
      .attrs = packing_attrs(),
      .infer = infer_weight_gradient,
      .execution = {.bind =
                        [](const Call& call, const Types&) {
                          return bind_weight_gradient_channels_last(packed_convolution_of(call));
                        }},
      .derivative = {.kind = Derivative::missing}};
  return definition;
}

const OpDef& pooling_gradient_channels_last() {
  static const OpDef definition{
      .name = "PoolGradientChannelsLast",
      .signature = "dY, [x]",
      .inputs = {1, 2},
      .types = kFloats,
      .attrs = pooling_channels_last().attrs,
      .infer = infer_pooling_gradient,
      .execution = {.bind = [](const Call& call,
                               const Types&) { return as_pooling(call, bind_pooling_gradient_channels_last); }},
      .derivative = {.kind = Derivative::missing}};
  return definition;
}

const OpDef& pooling_channels_last() {
  static const OpDef definition{
      .name = "PoolChannelsLast",
      .signature = "x",
      .types = kFloats,
      .attrs = {required_attr("kind", AttrKind::text), required_attr("image", AttrKind::integers)},
      .infer = infer_pooling_channels_last,
      .execution = {.bind = [](const Call& call,
                               const Types&) { return as_pooling(call, bind_pooling_channels_last); }},
      .derivative = {.kind = Derivative::missing}};
  return definition;
}

Axes to_channels_last(std::int64_t rank) { return with_channels_last(axis_range(0, rank)); }
Axes to_channels_first(std::int64_t rank) { return concatenated({0, rank - 1}, axis_range(1, rank - 1)); }

}  // namespace spool::detail
