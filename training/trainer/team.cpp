#include "trainer/team.hpp"

#include "runtime/text.hpp"
#include "trainer/dataset.hpp"

namespace spool::detail {

Team::Team(std::shared_ptr<Cluster> cluster) : cluster_(std::move(cluster)) {
  if (!cluster_) return;
  rank_ = cluster_->rank();
  size_ = cluster_->size();
  if (rank_ < 0 || rank_ >= size_) fail("the cluster gives rank {} among {} processes", rank_, size_);
}

bool Team::any(bool flag) const {
  if (size_ == 1) return flag;
  Tensor count = scalar<std::int64_t>(flag ? 1 : 0);
  cluster_->sum({&count, 1});
  return count.item() != 0;
}

bool Team::agree(const std::string& text) const {
  if (size_ == 1) return true;
  const std::string digits = fingerprint({tensor(std::vector<std::int32_t>(text.begin(), text.end()))});
  const std::vector<std::int64_t> own(digits.begin(), digits.end());
  Tensor leaders = leads() ? tensor(own) : zeros({std::ssize(own)}, int64);
  cluster_->sum({&leaders, 1});
  return !any(leaders.to_vector<std::int64_t>() != own);
}

std::pair<std::int64_t, std::int64_t> Team::share(std::int64_t rows) const {
  const auto start = [&](std::int64_t rank) { return (rows * rank + size_ - 1) / size_; };
  return {start(rank_), start(rank_ + 1)};
}

void Team::sum(std::vector<Tensor>& tensors, bool failed) const {
  tensors.push_back(scalar<std::int64_t>(failed ? 1 : 0));
  cluster_->sum(tensors);
  const bool any_failed = tensors.back().item() != 0;
  tensors.pop_back();
  if (any_failed && !failed) fail("another process failed on its share of the batch");
}

}  // namespace spool::detail
