// The processes of a run: those of a Cluster, or this one alone.
#pragma once

#include <spool/cluster.hpp>
#include <string>
#include <vector>

namespace spool::detail {

/// Every process must call any(), agree() and sum() in the same order.
class Team {
 public:
  explicit Team(std::shared_ptr<Cluster> cluster);

  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  /// Whether `flag` is true in any process.
  bool any(bool flag) const;
  /// Whether every process has the same text.
  bool agree(const std::string& text) const;

  /// Where this process's part of a batch begins and ends.
  std::pair<std::int64_t, std::int64_t> share(std::int64_t rows) const;

  /// Overwrites the tensors' elements with their sums. A process that has `failed` still takes part, so that none waits
  /// for it, and then this throws in the others.
  void sum(std::vector<Tensor>& tensors, bool failed) const;

 private:
  std::shared_ptr<Cluster> cluster_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace spool::detail
