// A Finish, on registers.
#pragma once

#include "cpu/kernel_table.hpp"
#include "cpu/simd/lanes.hpp"

namespace spool::detail::SPOOL_ISA {

template <class T>
class Finisher {
 public:
  using L = Lanes<T>;

  SPOOL_INLINE explicit Finisher(const Finish& finish)
      : bias_(static_cast<const T*>(finish.bias)),
        addend_(static_cast<const T*>(finish.addend)),
        low_(finish.low),
        high_(finish.high) {}

  /// `offset` is the sum's place in the output. A NaN passes both limits.
  SPOOL_INLINE L operator()(L sum, Index channel, Index offset, Index count = L::kCount) const {
    if (!bias_) return sum;
    sum = sum + L::load(bias_ + channel, count);
    if (addend_) sum = sum + L::load(addend_ + offset, count);
    sum = where(low_ > sum, low_, sum);
    return where(high_ < sum, high_, sum);
  }

 private:
  const T *bias_, *addend_;
  L low_, high_;
};

}  // namespace spool::detail::SPOOL_ISA
