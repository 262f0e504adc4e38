// The operator SparseSolve. Its matrix comes as coordinates, so exchanging two inputs transposes it.
#include "linalg/sparse_solve.hpp"

#include <limits>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "linalg/factorisations_emit.hpp"
#include "linalg/sparse_system.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

Types infer_sparse_solve(const Call& call) {
  const Shape &values = call.shape(0), &b = call.shape(3);
  call.require(!values.empty() && b.size() > values.size() &&
                   may_equal(part(values, 0, values.size() - 1), part(b, 0, values.size() - 1)),
               "cannot solve values of shape {} against {}", values, b);
  for (const std::size_t i : {1, 2}) {
    call.require(call.dtype(i) == int64 && may_equal(call.shape(i), Shape{values.back()}),
                 "input {} is {}, but must be {}", i, describe(call.dtype(i), call.shape(i)),
                 describe(int64, {values.back()}));
  }
  call.require(std::max(values.back(), b[b.size() - 2]) < std::numeric_limits<int>::max(),
               "the matrix has 2³¹ rows or entries, or more");
  return {call.type(3)};
}

struct SparseKernel {
  DType dtype;
  std::int64_t entries, order, width;
  /// The number of matrices, and of the blocks of B that each of them solves.
  std::int64_t matrices, blocks;
  std::shared_ptr<SparseSystemPool> pool;

  Fault operator()(const Buffers& buffers) const {
    const auto count = static_cast<std::size_t>(entries);
    Coordinates pattern{order, {buffers.in<std::int64_t>(1), count}, {buffers.in<std::int64_t>(2), count}};
    for (const auto indices : {pattern.rows, pattern.columns}) {
      for (const std::int64_t index : indices) {
        if (index < 0 || index >= order) return {"index {} is out of range for a matrix of order {}", index, order};
      }
    }
    // Of a matrix and its transpose, always the same one is factorised.
    const bool transposed = std::ranges::lexicographical_compare(pattern.columns, pattern.rows);
    if (transposed) std::swap(pattern.rows, pattern.columns);
    try {
      std::unique_ptr<SparseSystem> system = pool->take(pattern);
      const Fault fault = visit_float(dtype, [&]<class T>(T) { return solve_all<T>(buffers, *system, transposed); });
      pool->give_back(std::move(system));
      return fault;
    } catch (const std::bad_alloc&) {
      return {"out of memory while factorising a sparse matrix of order {}", order};
    }
  }

  template <class T>
  Fault solve_all(const Buffers& buffers, SparseSystem& system, bool transposed) const {
    double *values = buffers.temporary<double>(), *right = values + entries;
    for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
      const auto for_each_element = [&](auto body) {
        std::int64_t place = matrix * blocks * order * width;
        for (std::int64_t block = 0; block < blocks; ++block) {
          for (std::int64_t i = 0; i < order; ++i) {
            for (std::int64_t j = 0; j < width; ++j) body(place++, right[(block * width + j) * order + i]);
          }
        }
      };
      std::copy_n(buffers.in<T>(0) + matrix * entries, entries, values);
      for_each_element([&](std::int64_t place, double& x) { x = buffers.in<T>(3)[place]; });
      if (!system.solve({values, right}, transposed, right, blocks * width)) return {kSingular, matrix};
      for_each_element([&](std::int64_t place, double x) { buffers.out<T>()[place] = static_cast<T>(x); });
    }
    return {};
  }
};

Kernel bind_sparse_solve(const Call& call, const Types&) {
  const Shape& b = call.shape(3);
  const std::int64_t entries = call.shape().back(), order = b[b.size() - 2];
  const std::int64_t blocks = product(b, call.rank() - 1, b.size() - 2);
  return {SparseKernel{call.dtype(), entries, order, b.back(), product(b, 0, call.rank() - 1), blocks,
                       SparseSystemPool::shared(order, entries)},
          (entries + blocks * order * b.back()) * sizeof(double)};
}

void sparse_solve_vjp(const Backward& call, std::span<Var> gradients) {
  const Var &rows = call[1], &columns = call[2];
  gradients[3] = call.with_inputs(Vars{call[0], columns, rows, call.cotangent()})[0];
  if (!call.wanted[0]) return;
  Axes shared = axis_range(call.rank() - 1, call.rank(3) - 2);
  shared.push_back(-1);
  gradients[0] = -sum(gather(gradients[3], rows, -2) * gather(call.result(), columns, -2), shared);
}

// A matrix that the examples share is factorised once.
Vars batch_sparse_solve(const Batched& call) {
  call.require(!call.mapped[1] && !call.mapped[2], "the examples of a vmap must share one pattern");
  const std::int64_t axis = call.mapped[0] ? 0 : call.rank() - 1;
  const Var b = move_axis(with_batch(call, 3), 0, axis);
  return {move_axis(call.with_inputs(Vars{call[0], call[1], call[2], b})[0], axis, 0)};
}

AxisLabels sparse_solve_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  labels.outputs[0] = axis_range(0, call.rank(3));
  labels.outputs[0][call.rank(3) - 2] = AxisLabels::kMixed;
  labels.inputs[3] = labels.outputs[0];
  std::copy_n(labels.outputs[0].begin(), call.rank() - 1, labels.inputs[0].begin());
  return labels;
}

}  // namespace

Var solve_coordinates(const Var& values, const Var& rows, const Var& columns, const Var& b) {
  const auto pool = SparseSystemPool::shared(dims(b)[b.rank() - 2], dims(rows)[0]);
  return op<"SparseSolve">({values, rows, columns, b}, Attrs().keeping(pool));
}

OpList sparse_operators() {
  return {{.name = "SparseSolve",
           .doc = "A⁻¹B, where A is the sum of the values at the given rows and columns, and may not be exactly "
                  "singular. Any axes of the values before their last are a batch, and are the first axes of B.",
           .signature = "values, rows, columns, B",
           .inputs = {4},
           .types = kFloats,
           .typed = {0, 3},
           .infer = infer_sparse_solve,
           .execution = {.bind = bind_sparse_solve},
           .derivative = {.saves_inputs = {0, 1, 2}, .saves_outputs = true, .vjp = sparse_solve_vjp},
           .batch = batch_sparse_solve,
           .structure = {.axes = sparse_solve_axes}}};
}

}  // namespace spool::detail
