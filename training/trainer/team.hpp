// The processes of a run: those of a Cluster, or this one alone.
#pragma once

#include <spool/cluster.hpp>
#include <spool/function.hpp>

#include "trainer/dataset.hpp"

namespace spool::detail {

/// Every process must call any(), agree() and evaluate() in the same order.
class Team {
 public:
  explicit Team(std::shared_ptr<Cluster> cluster);

  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  /// Whether `flag` is true in any process.
  bool any(bool flag) const;
  /// Whether every process has the same text.
  bool agree(const std::string& text) const;

  /// The part of a batch that falls to one process. Only rank 0's is never empty.
  Tensor share(const Tensor& rows, int rank) const;

  /// Applies `f` to this process's share, and combines the results of all. The first `summed` are added up, and other
  /// floats are averaged by rows. The rest are rank 0's. If `f` throws in one process, this throws in all.
  Vars evaluate(const Function& f, const Dataset& data, const Tensor& rows, std::size_t summed) const;

 private:
  std::shared_ptr<Cluster> cluster_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace spool::detail
