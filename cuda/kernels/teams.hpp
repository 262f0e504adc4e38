// A block divided into teams, each of which folds the terms of one result.
#pragma once

#include "kernels/indexing.hpp"

namespace spool::detail::cuda {

/// Floats are folded as doubles, which keeps long float32 sums accurate, and the rest as int64.
template <class T>
using TotalOf = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;

struct Teams {
  /// The threads in each: a power of two.
  int lanes;
  /// Whether neighbouring threads belong to neighbouring teams, and not to the same one.
  bool interleaved;

  /// Teams in which a thread has about four of `terms`, if `max_lanes` threads are enough.
  static Teams for_terms(std::int64_t terms, int max_lanes = kBlockThreads, bool interleaved = false) {
    int lanes = 1;
    while (lanes < max_lanes && 4 * lanes < terms) lanes *= 2;
    return {lanes, interleaved};
  }

  constexpr int per_block() const { return kBlockThreads / lanes; }
};

#ifdef SPOOL_DEVICE_CODE

/// The value of the thread whose index differs in the bit `distance`. The whole block must call this together.
template <class T>
__device__ T from_partner(T value, int distance) {
  if (distance < 32) return __shfl_xor_sync(0xffffffffU, value, distance);
  __shared__ T values[kBlockThreads];
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[threadIdx.x ^ distance];
  __syncthreads();
  return value;
}

/// This thread's place in its team.
class Member {
 public:
  __device__ explicit Member(Teams teams) : teams_(teams) {
    const int thread = static_cast<int>(threadIdx.x);
    team_ = teams.interleaved ? thread % teams.per_block() : thread / teams.lanes;
    lane_ = teams.interleaved ? thread / teams.per_block() : thread % teams.lanes;
  }

  __device__ int lane() const { return lane_; }

  /// Calls `body(result)` for this team's share of `count` results. All teams make equally many calls, so that they
  /// meet at barriers, and the last may therefore be for a result that is not below `count`.
  template <class Body>
  __device__ void for_each_result(std::int64_t count, Body body) const {
    const std::int64_t teams = teams_.per_block();
    for (std::int64_t first = blockIdx.x * teams; first < count; first += gridDim.x * teams) body(first + team_);
  }

  /// Gives every member the fold of all their totals, in a fixed order. The whole block must call this together.
  template <class Total, class Combine>
  __device__ Total fold(Total total, Combine combine) const {
    const int nearest = teams_.interleaved ? teams_.per_block() : 1;
    for (int distance = nearest; distance < nearest * teams_.lanes; distance *= 2)
      total = combine(total, from_partner(total, distance));
    return total;
  }

 private:
  Teams teams_;
  int team_, lane_;
};

#endif

}  // namespace spool::detail::cuda
