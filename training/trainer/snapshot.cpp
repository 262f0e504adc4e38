#include "trainer/snapshot.hpp"

#include "files/atomic_write.hpp"
#include "op/var_access.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail {

StateCopy::StateCopy(Vars parameters, const std::filesystem::path& folder) : parameters_(std::move(parameters)) {
  constexpr std::uint64_t kMaxBytesInMemory = 16 << 20;
  constexpr int kTimeBetweenPerCost = 50;
  const auto start = std::chrono::steady_clock::now();
  Contents contents;
  for (const Var& entry : parameters_) contents.append(elements_of(tensor_of(entry)));
  is_large_ = contents.size() > kMaxBytesInMemory;
  try {
    std::error_code ignored;
    if (is_large_)
      file_ = write_unnamed_file(folder.empty() ? std::filesystem::temp_directory_path(ignored) : folder, contents);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): on a full or read-only disk, memory serves
  }
  if (file_.size() == 0) {
    for (const Var& entry : parameters_) tensors_.push_back(entry.value().clone());
  }
  paid_off_at_ = start + kTimeBetweenPerCost * (std::chrono::steady_clock::now() - start);
}

bool StateCopy::has_paid_off() const { return std::chrono::steady_clock::now() >= paid_off_at_; }

void StateCopy::restore() const {
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Var& entry = parameters_[i];
    const std::size_t bytes = byte_size(tensor_of(entry));
    const StoredTensor stored{{&stored_type(entry.dtype()), entry.shape()}, file_.part(offset, bytes)};
    entry.assign(tensors_.empty() ? stored.read() : tensors_[i]);
    offset += bytes;
  }
}

}  // namespace spool::detail
