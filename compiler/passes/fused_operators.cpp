#include "passes/fused_operators.hpp"

#include "core/axis_labels.hpp"
#include "core/shapes.hpp"
#include "cpu/dispatch.hpp"
#include "linalg/matmul.hpp"
#include "movement/gathering.hpp"
#include "op/emission.hpp"
#include "pointwise/family.hpp"

namespace spool::detail {
namespace {

Loop vector_loop(const OpDef& op, DType dtype) { return element_kernels(dtype).values[op.pointwise->vector_index]; }

// The type of a · b. The kernels here take only matrices, or batches of them.
Type product_type(const Call& call, const Var& a, const Var& b) {
  call.require(a.rank() >= 2 && b.rank() >= 2, "cannot multiply {} by {}: both must have two axes or more", dims(a),
               dims(b));
  const Var operands[] = {a, b};
  const OpDef& product = builtin<"MatMul">();
  return product.infer({product, operands, Attrs()})[0];
}

Types infer_fused_product(const Call& call) {
  const Type output = product_type(call, call[0], call[1]);
  if (call.size() == 3) {
    const Shape& addend = call.shape(2);
    const bool is_row = !addend.empty() && addend.back() == output.shape.back() && product(addend) == addend.back() &&
                        addend.size() <= output.shape.size();
    call.require(is_row || addend == output.shape, "the addend has shape {}, but must be one row of {} or all of it",
                 addend, output.shape);
  }
  if (call.has("activation")) {
    const OpDef& activation = find_pointwise(call.text("activation"));
    call.require(activation.pointwise && activation.pointwise->vector_index >= 0 && activation.inputs.min == 1,
                 "the activation is {}, but must be a pointwise operator with one input and a vector loop",
                 activation.name);
  }
  return {output};
}

Types infer_log_likelihood(const Call& call) {
  call.require(call.dtype(1) == int64, "the indices are {}, but must be int64", call.dtype(1));
  call.require(call.rank() > 0 && call.shape(1) == concatenated(part(call.shape(), 0, call.rank() - 1), {1}),
               "the indices have shape {}, but must have one for each row of {}", call.shape(1), call.shape());
  return {{call.dtype(), call.shape(1)}};
}

Kernel bind_fused_product(const Call& call, const Types& outputs) {
  Epilogue epilogue{.adds = call.size() == 3};
  if (call.has("activation")) {
    const OpDef& activation = find_pointwise(call.text("activation"));
    epilogue.relu = is_builtin<"Relu">(activation);
    if (!epilogue.relu) epilogue.activation = vector_loop(activation, call.dtype());
  }
  return bind_product(call, outputs[0].shape, epilogue);
}

void emit_fused_product(const Emission& call) {
  emit_product(call, [&](ir::Value y, const ir::Value& position) {
    const std::int64_t addends = call.size() == 3 ? product(call.shape(2)) : 0;
    if (addends > 0) y = y + call.input(2, "addend")[position % addends];
    if (!call.has("activation")) return y;
    const OpDef& activation = find_pointwise(call.text("activation"));
    return activation.pointwise->formula({activation, call.inputs.first(1), Attrs()}, &y);
  });
}

Kernel bind_log_likelihood(const Call& call, const Types&) {
  const std::int64_t classes = call.shape(0).back();
  const std::int64_t count = product(call.shape(1));
  return visit_float(call.dtype(), [&]<class T>(T) -> Kernel {
    const auto run = [=, losses = row_kernels(call.dtype()).cross_entropy](const Buffers& buffers) -> Fault {
      auto* labels = buffers.temporary<std::int64_t>();
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t index = buffers.in<std::int64_t>(1)[i];
        if (index < -classes || index >= classes) return {kIndexOutOfRange, index, classes};
        labels[i] = index < 0 ? index + classes : index;
      }
      T* out = buffers.out<T>();
      losses({count, classes, buffers.inputs[0], nullptr, out}, labels);
      std::transform(out, out + count, out, [](T loss) { return 0 - loss; });
      return {};
    };
    return {run, count * sizeof(std::int64_t)};
  });
}

// The sizes [matrices, rows, columns] of the storage, if a view is a batch of transposed matrices. Each may span
// several axes, as when an image changes its layout.
std::optional<Shape> as_transposed_matrices(const Shape& shape, const Shape& strides) {
  Shape sizes, steps;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = !sizes.empty() && steps.back() == strides[axis] * shape[axis];
    if (!merges) sizes.push_back(1), steps.push_back(0);
    sizes.back() *= shape[axis];
    steps.back() = strides[axis];
  }
  if (sizes.size() == 2)
    return steps == Shape{1, sizes[0]} ? std::optional(Shape{1, sizes[1], sizes[0]}) : std::nullopt;
  if (sizes.size() != 3 || steps != Shape{sizes[1] * sizes[2], 1, sizes[1]}) return std::nullopt;
  return Shape{sizes[0], sizes[2], sizes[1]};
}

Kernel bind_copy(const Call& call, const Types&) {
  const std::optional<Shape> matrices = as_transposed_matrices(call.shape(), call.strides());
  if (is_float(call.dtype()) && matrices && std::min((*matrices)[1], (*matrices)[2]) >= 8) {
    return {[sizes = *matrices, width = size_of(call.dtype()),
             transpose = image_kernels(call.dtype()).transpose](const Buffers& buffers) {
      const std::size_t bytes = sizes[1] * sizes[2] * width;
      for (std::int64_t i = 0; i < sizes[0]; ++i)
        transpose(buffers.in<std::byte>(0) + i * bytes, sizes[1], sizes[2], sizes[2],
                  buffers.out<std::byte>() + i * bytes, sizes[1]);
      return Fault();
    }};
  }
  return {[copy = StridedCopy(call.dtype(), call.shape(), call.strides(), contiguous_strides(call.shape()))](
              const Buffers& buffers) {
    copy(buffers.inputs[0], buffers.outputs[0]);
    return Fault();
  }};
}

void emit_copy(const Emission& call) {
  ir::copy(call.shape(), {call.input(0, "x"), call.strides()}, {call.output(0, "y"), contiguous_strides(call.shape())});
}

}  // namespace

const OpDef& fused_product() {
  static const OpDef definition{
      .name = "FusedMatMul",
      .signature = "a, b, [addend]",
      .inputs = {2, 3},
      .types = kFloats,
      .attrs = {optional_attr("activation", AttrKind::text)},
      .infer = infer_fused_product,
      .execution = {.bind = bind_fused_product, .emit = emit_fused_product, .strided = {0, 1}},
      .derivative = {.kind = Derivative::missing}};
  return definition;
}

const OpDef& fused_log_likelihood() {
  static const OpDef definition{.name = "LogLikelihood",
                                .signature = "scores, indices",
                                .inputs = {2},
                                .types = kFloats,
                                .typed = {0},
                                .infer = infer_log_likelihood,
                                .execution = {.bind = bind_log_likelihood},
                                .derivative = {.kind = Derivative::missing}};
  return definition;
}

const OpDef& copy_operator() {
  static const OpDef definition{.name = "Copy",
                                .signature = "x",
                                .types = kAnyType,
                                .infer = same_as_input,
                                .execution = {.bind = bind_copy, .emit = emit_copy, .strided = {0}},
                                .derivative = {.kind = Derivative::missing},
                                .structure = {.moved = {0}, .axes = axes_by_broadcasting}};
  return definition;
}

}  // namespace spool::detail
