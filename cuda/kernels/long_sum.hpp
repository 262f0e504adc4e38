#pragma once

#include <spool/detail/wrapping.hpp>

#include "cpu/kernel_table.hpp"
#include "kernels/kernel.hpp"

namespace spool::detail::cuda {

/// One thread's sum. As in the CPU's scatter, a float32 sum moves to a total in double after every few terms.
template <class T>
class LongSum {
 public:
  __device__ explicit LongSum(T start = T()) : part_(start) {}

  __device__ void add(T term) {
    if constexpr (std::is_same_v<T, float>) {
      if (terms_ > 0 && terms_ % kMaxPlainTerms == 0) {
        total_ += part_;
        part_ = 0;
      }
      ++terms_;
    }
    part_ = wrapping_add(part_, term);
  }

  __device__ T total() const { return terms_ > kMaxPlainTerms ? static_cast<T>(part_ + total_) : part_; }

 private:
  T part_;
  double total_ = 0;
  std::int64_t terms_ = 0;
};

}  // namespace spool::detail::cuda
