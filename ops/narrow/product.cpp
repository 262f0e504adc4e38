// A few rows meet the narrow matrix as it streams from memory. For more, it is widened a block at a time into the
// cache, where the ordinary product reads it.
#include "narrow/product.hpp"

#include <cstring>

#include "cpu/dispatch.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

Scales scales_of(const Call& call) {
  Scales scales;
  if (call.size() < 3) return scales;
  const Shape shape = concatenated(Shape(2 - call.rank(2), 1), call.shape(2));
  const auto block = [&](std::size_t axis) {
    return shape[axis] == 1 ? scales.block_rows : shape[axis] == call.shape(1)[axis] ? 1 : call.integer("block_size");
  };
  return {.row_step = shape[1], .column_step = 1, .block_rows = block(0), .block_columns = block(1)};
}

Scales transposed(Scales scales) {
  std::swap(scales.row_step, scales.column_step);
  std::swap(scales.block_rows, scales.block_columns);
  std::swap(scales.first_row, scales.first_column);
  return scales;
}

class NarrowProduct {
 public:
  explicit NarrowProduct(const Call& call)
      : floats_(product_kernels(float32)),
        narrow_(narrow_kernels(call.dtype(1))),
        width_(static_cast<std::int64_t>(size_of(call.dtype(1)))),
        m_(product(call.shape(), 0, call.rank() - 1)),
        k_(call.shape(1)[0]),
        n_(call.shape(1)[1]),
        inputs_(call.size()),
        b_{nullptr, call.strides(1)[0], call.strides(1)[1]},
        scales_(scales_of(call)),
        tasks_(task_count(std::max<Dim>(m_, 4) * n_ * k_ / 8, n_ / kColumnStep)),
        block_bytes_(align_up(std::min(k_, kDepth) * std::min(n_, kWidth) * sizeof(float))) {
    if (b_.row_step != 1 && b_.column_step != 1) {
      copy_.emplace(call.dtype(1), call.shape(1), call.strides(1), Shape{n_, 1});
      b_ = {nullptr, n_, 1};
    }
    const bool has_plain_scales = scales_.block_columns == 1 || scales_.block_columns >= n_;
    streams_ = m_ <= kMaxStreamedRows && has_plain_scales && (inputs_ < 4 || call.dtype(1) == uint8);
    task_bytes_ =
        streams_ ? 0 : block_bytes_ + align_up(floats_.product_scratch(std::min(n_, kWidth), std::min(k_, kDepth)));
  }

  std::size_t scratch() const { return tasks_ * task_bytes_ + (copy_ ? k_ * n_ * width_ : 0); }

  Fault operator()(const Buffers& buffers) const {
    std::byte* const copied = buffers.scratch + tasks_ * task_bytes_;
    if (copy_) (*copy_)(buffers.inputs[1], copied);
    if (k_ == 0) std::memset(buffers.outputs[0], 0, m_ * n_ * sizeof(float));
    parallel_for(tasks_, [&](int task) {
      const Share columns = share(n_, tasks_, task, kColumnStep);
      const std::int64_t width = streams_ ? n_ : kWidth, depth = streams_ ? k_ : kDepth;
      for (std::int64_t column = columns.begin; column < columns.end; column += width) {
        for (std::int64_t row = 0; row < k_; row += depth) {
          multiply(buffers, copy_ ? copied : buffers.in<std::byte>(1), {row, std::min(row + depth, k_)},
                   {column, std::min(column + width, columns.end)}, buffers.scratch + task * task_bytes_);
        }
      }
    });
    return {};
  }

 private:
  static constexpr std::int64_t kDepth = 256, kWidth = 192, kColumnStep = 64;

  void multiply(const Buffers& buffers, const std::byte* matrix, Share rows, Share columns, std::byte* scratch) const {
    Scales scales = scales_;
    scales.scales = inputs_ > 2 ? buffers.in<float>(2) : nullptr;
    scales.zeros = inputs_ > 3 ? buffers.inputs[3] : nullptr;
    scales.first_row = rows.begin;
    scales.first_column = columns.begin;
    float* const c = buffers.out<float>() + columns.begin;
    Product part{.m = m_,
                 .n = columns.end - columns.begin,
                 .k = rows.end - rows.begin,
                 .a = {buffers.in<float>(0) + rows.begin, k_, 1},
                 .b = {matrix + (rows.begin * b_.row_step + columns.begin * b_.column_step) * width_, b_.row_step,
                       b_.column_step},
                 .c = c,
                 .c_row_step = n_,
                 .addend = rows.begin > 0 ? c : nullptr,
                 .addend_row_step = n_};
    if (streams_) return narrow_.stream_product(part, scales);
    auto* const wide = reinterpret_cast<float*>(scratch);
    if (b_.column_step == 1) {
      narrow_.widen(part.b, scales, part.k, part.n, wide);
      part.b = {wide, part.n, 1};
    } else {
      narrow_.widen({part.b.data, b_.column_step, 1}, transposed(scales), part.n, part.k, wide);
      part.b = {wide, 1, part.k};
    }
    floats_.product(part, scratch + block_bytes_);
  }

  const ProductKernels& floats_;
  const NarrowKernels& narrow_;
  std::int64_t width_, m_, k_, n_;
  std::size_t inputs_;
  MatrixView b_;
  Scales scales_;
  int tasks_;
  std::size_t block_bytes_, task_bytes_;
  bool streams_;
  /// For a matrix that is contiguous along neither axis.
  std::optional<StridedCopy> copy_;
};

}  // namespace

Kernel bind_narrow_product(const Call& call, const Types&) {
  NarrowProduct product(call);
  const std::size_t scratch = product.scratch();
  return {std::move(product), scratch};
}

}  // namespace spool::detail
