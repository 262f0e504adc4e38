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
          call.flag("planar"),
          call.integer("winograd"),
          call.size() > 3,
          call.number("low"),
          call.number("high")};
}

Types infer_packed_convolution(const Call& call) {
  const PackedConvolution c = packed_convolution_of(call);
  const Shape& image = call.integers("image");
  const Shape output = with_channels_last(concatenated({c.images, c.groups * c.out_channels}, c.window.output));
  call.require(call.shape(0) == (c.is_planar ? image : with_channels_last(image)) &&
                   call.shape(1) == Shape{packed_size(c)} && call.shape(2) == Shape{output.back()} &&
                   (!c.has_addend || call.shape(3) == output),
               "its inputs do not fit a result of shape {}", output);
  return {{call.dtype(), output}};
}

// The call of the pooling operator that this one stands for.
template <class Body>
auto as_pooling(const Call& call, const Body& body) {
  const Var image = stand_in(call, "image");
  call.require(call.shape() == with_channels_last(dims(image)), "x does not fit an image of shape {}", dims(image));
  return body(Call{find_builtin(call.text("kind")), {&image, 1}, call.attrs});
}

Types infer_pooling_channels_last(const Call& call) {
  return as_pooling(call, [](const Call& plain) -> Types {
    return {{plain.dtype(), with_channels_last(plain.op.infer(plain)[0].shape)}};
  });
}

std::vector<AttrSpec> packing_attrs() {
  constexpr double kNoLimit = std::numeric_limits<double>::infinity();
  std::vector<AttrSpec> attrs = builtin<"Conv">().attrs;
  attrs.insert(attrs.end(), {required_attr("image", AttrKind::integers), required_attr("filters", AttrKind::integers),
                             integer_attr("winograd", 0), flag_attr("planar", false), number_attr("low", -kNoLimit),
                             number_attr("high", kNoLimit)});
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
