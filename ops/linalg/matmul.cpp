#include "linalg/matmul.hpp"

#include <spool/ops/linalg.hpp>
#include <spool/threads.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "cpu/dispatch.hpp"
#include "op/emission.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool {
namespace detail {
namespace {

Shape batch_of(const Shape& shape) { return part(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2); }

Types infer_matmul(const Call& call) {
  const Shape &a = call.shape(0), &b = call.shape(1);
  call.require(!a.empty() && !b.empty(), "cannot multiply {} by {}: a scalar has no axis to contract", a, b);
  const Dim depth = b[b.size() == 1 ? 0 : b.size() - 2];
  call.require(may_equal(a.back(), depth), "cannot multiply {} by {}: the inner sizes {} and {} differ", a, b, a.back(),
               depth);
  std::optional<Shape> shape = broadcast(batch_of(a), batch_of(b));
  if (!shape) call.fail("cannot multiply {} by {}: the batch axes do not broadcast", a, b);
  if (a.size() > 1) shape->push_back(a[a.size() - 2]);
  if (b.size() > 1) shape->push_back(b.back());
  return {{call.dtype(), std::move(*shape)}};
}

class BatchedProduct {
 public:
  BatchedProduct(const Call& call, const Shape& output, const Epilogue& epilogue)
      : kernels_(product_kernels(call.dtype())),
        width_(static_cast<std::int64_t>(size_of(call.dtype()))),
        adds_(epilogue.adds),
        batch_(batch_of(output)) {
    const auto view = [&](std::size_t i) {
      strides_[i] = broadcast_strides(batch_of(call.shape(i)), batch_of(call.strides(i)), batch_);
      return MatrixView{nullptr, call.strides(i)[call.rank(i) - 2], call.strides(i).back()};
    };
    product_ = {.m = output[output.size() - 2],
                .n = output.back(),
                .k = call.shape(0).back(),
                .a = view(0),
                .b = view(1),
                .c_row_step = output.back(),
                .relu = epilogue.relu,
                .activation = epilogue.activation};
    if (epilogue.adds && product(call.shape(2)) != product_.n) product_.addend_row_step = product_.n;
    // The stride of an axis of size 1 does not matter, so it is set to 1, for which the kernels are fastest.
    if (product_.k == 1) product_.a.column_step = 1;
    if (product_.n == 1) product_.b.column_step = 1;
    merge_axes(batch_, strides_, 1);
    if (strides_[1].back() == 0 && strides_[0].back() == product_.m * product_.a.row_step) {
      product_.m *= std::exchange(batch_.back(), 1);  // One right operand for evenly spaced rows is one product.
    }
    count_ = product(batch_);
    // Every task reads all of the operand that is not split, so that should be the smaller one.
    splits_columns_ = product_.n > product_.m && product_.n >= 32 * std::int64_t{threads()};
    const std::int64_t pieces = count_ > 1 ? count_ : splits_columns_ ? product_.n / 32 : product_.m / 6;
    tasks_ = task_count(count_ * product_.m * product_.n * product_.k / 8, pieces);
    task_bytes_ = align_up(kernels_.product_scratch(product_.n, product_.k));
  }

  std::size_t scratch() const { return task_bytes_ * tasks_; }

  Fault operator()(const Buffers& buffers) const {
    parallel_for(tasks_, [&](int task) {
      const int within = count_ > 1 ? 1 : tasks_;
      const Share items = count_ > 1 ? share(count_, tasks_, task) : Share{0, 1};
      const Share rows = share(product_.m, splits_columns_ ? 1 : within, task, 6);
      const Share columns = share(product_.n, splits_columns_ ? within : 1, task, 16);
      for (std::int64_t item = items.begin; item < items.end; ++item)
        multiply(buffers, item, rows, columns, buffers.scratch + task * task_bytes_);
    });
    return {};
  }

 private:
  void multiply(const Buffers& buffers, std::int64_t item, Share rows, Share columns, void* scratch) const {
    const auto start = [&](std::size_t i) { return offset_at(item, batch_, strides_[i], batch_.size()); };
    const std::int64_t row = item * product_.m + rows.begin;
    Product part = product_;
    part.m = rows.end - rows.begin;
    part.n = columns.end - columns.begin;
    part.a.data = buffers.in<std::byte>(0) + (start(0) + rows.begin * part.a.row_step) * width_;
    part.b.data = buffers.in<std::byte>(1) + (start(1) + columns.begin * part.b.column_step) * width_;
    part.c = buffers.out<std::byte>() + (row * part.c_row_step + columns.begin) * width_;
    if (adds_) part.addend = buffers.in<std::byte>(2) + (row * part.addend_row_step + columns.begin) * width_;
    kernels_.product(part, scratch);
  }

  const ProductKernels& kernels_;
  std::int64_t width_;
  bool adds_;
  Shape batch_;
  Shape strides_[2];
  Product product_;
  std::int64_t count_;
  bool splits_columns_;
  int tasks_;
  std::size_t task_bytes_;
};

// Vectors become matrices, and integers multiply and sum.
Vars lower_product(const Call& call) {
  const Var a = call.rank(0) == 1 ? unsqueeze(call[0], {0}) : call[0];
  const Var b = call.rank(1) == 1 ? unsqueeze(call[1], {1}) : call[1];
  Var c = is_float(call.dtype()) ? matmul(a, b) : sum(unsqueeze(a, {-1}) * unsqueeze(b, {-3}), -2);
  if (call.rank(0) == 1) c = squeeze(c, {-2});
  return {call.rank(1) == 1 ? squeeze(c, {-1}) : c};
}

Var gradient(const Backward& call, std::size_t input) {
  const Var& g = call.cotangent();
  if (input == 0) return matmul(g, matrix_transpose(call[1]));
  // For one matrix under a batch, the sum over the batch is part of the product.
  if (call.rank(1) == 2 && call.rank(0) > 2) return matmul(transpose(flatten(call[0], -1)), flatten(g, -1));
  return matmul(matrix_transpose(call[0]), g);
}

AxisLabels product_axes(const Call& call, const Types& outputs) {
  if (call.rank(0) < 2 || call.rank(1) < 2) return {call, outputs};
  AxisLabels labels = label_broadcast(call, outputs, 2, 2);
  const std::int64_t rank = std::ssize(outputs[0].shape), row = rank - 2, column = rank - 1, depth = rank;
  const auto end_with = [](Axes& axes, std::int64_t first, std::int64_t second) {
    axes[axes.size() - 2] = first;
    axes.back() = second;
  };
  end_with(labels.inputs[0], row, depth);
  end_with(labels.inputs[1], depth, column);
  end_with(labels.outputs[0], row, column);
  return labels;
}

}  // namespace

Kernel bind_product(const Call& call, const Shape& output, const Epilogue& epilogue) {
  BatchedProduct product(call, output, epilogue);
  const std::size_t scratch = product.scratch();
  return {std::move(product), scratch};
}

void emit_product(const Emission& call, FunctionRef<ir::Value(ir::Value, const ir::Value& position)> finish) {
  const Shape& shape = call.result_shape();
  const Shape batch = batch_of(shape);
  const Dim depth = call.shape(0).back();
  // An operand's strides over the output. It stays put along the axis that belongs to the other operand.
  const auto strides_of = [&](std::size_t i) {
    const Shape& own = call.strides(i);
    return concatenated(broadcast_strides(batch_of(call.shape(i)), batch_of(own), batch),
                        i == 0 ? Shape{own[own.size() - 2], 0} : Shape{0, own.back()});
  };
  const ir::Array y = call.output(0, "y");
  const std::vector<ir::Strided> operands = {
      {call.input(0, "a"), strides_of(0)}, {call.input(1, "b"), strides_of(1)}, {y, contiguous_strides(shape)}};
  for_each_position(call.code, shape, operands, [&](const ir::Arrays& at) {
    const ir::Sum sum(call.code, call.dtype(), depth);
    call.code.loop("k", depth, [&](const ir::Value& k) {
      sum.add(at[0][k * call.strides(0).back()] * at[1][k * call.strides(1)[call.rank(1) - 2]]);
    });
    *at[2] = finish(sum.total(), at[2] - y);
  });
}

OpList product_operators() {
  return {
      {.name = "MatMul",
       .doc = "NumPy's matrix product: batches broadcast, and vectors act as rows or columns.",
       .signature = "a, b",
       .inputs = {2},
       .types = kNumeric,
       .infer = infer_matmul,
       .execution = {
           .bind = [](const Call& call, const Types& outputs) { return bind_product(call, outputs[0].shape, {}); },
           .emit = [](const Emission& call) { emit_product(call, [](ir::Value y, const ir::Value&) { return y; }); },
           .strided = InputSet::all()},
       .lower = lower_product,
       .rules_cover = [](const Call& call) { return is_float(call.dtype()) && call.rank(0) >= 2 && call.rank(1) >= 2; },
       .derivative = {.saves_inputs = InputSet::all(), .vjp = each_input(gradient), .bilinear = true},
       .batch = batch_by_broadcasting,
       .structure = {
           .kind = Structure::matrix_product, .combiner = Combiner::sum, .batches_well = true, .axes = product_axes}}};
}

}  // namespace detail

Var matmul(const Operand& a, const Operand& b) {
  return is_narrow(detail::dtype_of_operand(b)) ? detail::call<"NarrowMatMul">(a, b) : detail::call<"MatMul">(a, b);
}

}  // namespace spool
