// Softmax, and the cross-entropy that is built on it.
#include <spool/ops/nn.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "cpu/dispatch.hpp"
#include "nn/padding_label.hpp"
#include "nn/row_kernel.hpp"
#include "nn/rows_emit.hpp"
#include "runtime/parallel.hpp"

namespace spool {
namespace detail {
namespace {

// The kernel and the rules work along the last axis. Any other is moved there and back.
OpDef along_axis(OpDef definition, RowLoop RowKernels::*loop) {
  definition.signature = std::string("x");  // GCC 12 warns wrongly when assigning a short literal.
  definition.types = kFloats;
  definition.attrs = {integer_attr("axis", -1)};
  definition.infer = [](const Call& call) {
    call.axis();
    return same_as_input(call);
  };
  definition.execution.bind = [loop](const Call& call, const Types&) { return bind_rows(call, loop); };
  definition.lower = [](const Call& call) -> Vars {
    return {move_axis(call.op(Vars{move_axis(call[0], call.axis(), -1)}), -1, call.axis())};
  };
  definition.rules_cover = [](const Call& call) { return call.axis() == call.rank() - 1; };
  definition.derivative.saves_outputs = true;
  definition.batch = batch_past_axis;
  definition.structure = {.kind = Structure::linewise, .batches_well = true, .axes = axes_mixing_axis};
  return definition;
}

// The labels are the last input, and the scores the one before.
Types infer_cross_entropy(const Call& call) {
  const std::size_t labels = call.size() - 1;
  const Shape& scores = call.shape(labels - 1);
  call.require(call.dtype(labels) == int64, "the labels are {}, but must be int64", call.dtype(labels));
  const Shape rows = part(scores, 0, std::max<std::size_t>(scores.size(), 1) - 1);
  call.require(!scores.empty() && may_equal(rows, call.shape(labels)),
               "labels of shape {} do not fit scores of shape {}", call.shape(labels), scores);
  if (call.size() == 2) return {{call.dtype(), rows}};
  call.require(may_equal(rows, call.shape(0)), "dY has shape {}, but the losses {}", call.shape(0), rows);
  return {call.type(1)};
}

AxisLabels cross_entropy_axes(const Call& call, const Types& outputs) {
  return label_leading(call, outputs, call.rank() - 1, 2);
}

Kernel bind_cross_entropy(const Call& call, const Types&) {
  const std::size_t last = call.size() - 1;
  const bool gradient = call.size() == 3;
  const std::int64_t classes = call.shape(last - 1).back();
  const std::int64_t count = product(call.shape(last));
  const auto width = static_cast<std::int64_t>(size_of(call.dtype()));
  const RowKernels& tuned = row_kernels(call.dtype());
  return {[=, run = gradient ? tuned.cross_entropy_gradient : tuned.cross_entropy,
           tasks = task_count(4 * count * classes, count)](const Buffers& buffers) -> Fault {
    const auto* labels = buffers.in<std::int64_t>(last);
    for (std::int64_t i = 0; i < count; ++i) {
      if (labels[i] < 0 || labels[i] >= classes) return {kLabelOutOfRange, labels[i], classes};
    }
    parallel_for(tasks, [&](int task) {
      const Share mine = share(count, tasks, task);
      const std::int64_t skipped = mine.begin * width;
      run({mine.end - mine.begin, classes, buffers.in<std::byte>(last - 1) + skipped * classes,
           buffers.in<std::byte>(0) + skipped, buffers.out<std::byte>() + skipped * (gradient ? classes : 1)},
          labels + mine.begin);
    });
    return {};
  }};
}

Types infer_loss(const Call& call) {
  Shape rows = call.shape(0);
  call.require(rows.size() >= 2, "the scores have shape {}, but need axes for the batch and the classes", rows);
  const Shape classes = {rows[1]};
  rows.erase(rows.begin() + 1);
  call.require(kIndices.has(call.dtype(1)), "the labels are {}, but must be int32 or int64", call.dtype(1));
  call.require(may_equal(rows, call.shape(1)), "labels of shape {} do not fit scores of shape {}", call.shape(1),
               call.shape(0));
  if (call.size() > 2)
    call.require(may_equal(classes, call.shape(2)), "the weights have shape {}, not {}", call.shape(2), classes);
  return {{call.dtype(), call.text("reduction") == "none" ? rows : Shape()}};
}

Vars lower_loss(const Call& call) {
  Var labels = cast(call[1], int64);
  const Var ignored = call.has("ignore_index") ? labels == call.integer("ignore_index") : Var();
  if (ignored.defined()) labels = where(ignored, 0, labels);
  Var losses = op<"CrossEntropy">({move_axis(call[0], 1, -1), labels});
  Var weights = call.size() > 2 ? gather(call[2], labels) : Var();
  if (weights.defined()) losses *= weights;
  if (ignored.defined()) {
    losses = where(ignored, 0, losses);
    weights = where(ignored, 0, weights.defined() ? weights : ones({}, call.dtype()));
  }
  const std::string& reduction = call.text("reduction");
  if (reduction != "mean") return {reduction == "sum" ? sum(losses) : losses};
  return {weights.defined() ? sum(losses) / sum(weights) : mean(losses)};
}

}  // namespace

OpList softmax_operators() {
  return {
      along_axis({.name = "Softmax",
                  .doc = "eˣ / Σ eˣ along an axis.",
                  .execution = {.emit = emit_softmax},
                  .derivative = {.vjp = first_input([](const Backward& call) {
                                   return op<"SoftmaxGradient">({call.cotangent(), call.result()});
                                 })}},
                 &RowKernels::softmax),
      along_axis({.name = "LogSoftmax",
                  .doc = "x - log Σ eˣ along an axis.",
                  .execution = {.emit = emit_log_softmax},
                  .derivative = {.vjp = first_input([](const Backward& call) {
                                   return call.cotangent() -
                                          chain_mul(sum(call.cotangent(), -1, true), exp(call.result()));
                                 })}},
                 &RowKernels::log_softmax),
      {.name = "SoftmaxGradient",
       .doc = "(dY - Σ dY · Y) · Y along the last axis.",
       .signature = "dY, Y",
       .inputs = {2},
       .types = kFloats,
       .infer = infer_rows,
       .execution = {.bind = [](const Call& call,
                                const Types&) { return bind_rows(call, &RowKernels::softmax_gradient); },
                     .emit = emit_softmax_gradient},
       .lower = [](const Call& call) -> Vars {
         return {chain_mul(call[0] - sum(chain_mul(call[0], call[1]), -1, true), call[1])};
       },
       .batch = batch_as_leading_axis,
       .structure = {.axes = axes_mixing_last}},
      {.name = "CrossEntropy",
       .doc = "-LogSoftmax(scores)[label] along the last axis, for each int64 label.",
       .signature = "scores, labels",
       .inputs = {2},
       .types = kFloats,
       .typed = {0},
       .infer = infer_cross_entropy,
       .execution = {.bind = bind_cross_entropy, .emit = emit_cross_entropy},
       .derivative = {.saves_inputs = InputSet::all(),
                      .vjp = first_input([](const Backward& call) {
                        return op<"CrossEntropyGradient">({call.cotangent(), call[0], call[1]});
                      })},
       .batch = batch_as_leading_axis,
       .structure = {.kind = Structure::linewise, .axes = cross_entropy_axes}},
      {.name = "CrossEntropyGradient",
       .doc = "dY · (Softmax(scores) less 1 at the label) along the last axis.",
       .signature = "dY, scores, labels",
       .inputs = {3},
       .types = kFloats,
       .typed = {0, 1},
       .infer = infer_cross_entropy,
       .execution = {.bind = bind_cross_entropy, .emit = emit_cross_entropy_gradient},
       .lower = [](const Call& call) -> Vars {
         const Var labelled = cast(positions(call[1], -1) == unsqueeze(call[2], {-1}), call.dtype());
         return {chain_mul(unsqueeze(call[0], {-1}), softmax(call[1]) - labelled)};
       },
       .batch = batch_as_leading_axis},
      {.name = "SoftmaxCrossEntropyLoss",
       .doc = "The cross-entropy of scores [batch, classes, …] against integer labels, with optional class weights.",
       .signature = "scores, labels, [weights]",
       .inputs = {2, 3},
       .types = kFloats,
       .typed = {0, 2},
       .attrs = {choice_attr("reduction", {"mean", "sum", "none"}), optional_attr("ignore_index", AttrKind::integer)},
       .infer = infer_loss,
       .lower = lower_loss},
  };
}

}  // namespace detail

using namespace detail;

Var softmax(const Operand& x, int axis) {
  return op<"Softmax">({var_of(x)}, axis == -1 ? Attrs() : Attrs{{"axis", axis}});
}

Var log_softmax(const Operand& x, int axis) {
  return op<"LogSoftmax">({var_of(x)}, axis == -1 ? Attrs() : Attrs{{"axis", axis}});
}

Var cross_entropy(const Operand& scores, const Operand& labels, Reduction reduction) {
  const std::string name = reduction == Reduction::sum ? "sum" : "none";
  const Attrs attrs = reduction == Reduction::mean ? Attrs() : Attrs{{"reduction", name}};
  return op<"SoftmaxCrossEntropyLoss">({var_of(scores), var_of(labels)}, attrs.with("ignore_index", kPaddingLabel));
}

}  // namespace spool
