// Elements that can be written without a change of their version: the caller's memory, a tensor with an open Edit, and
// one that is lent to another library. Whoever needs such elements later keeps a copy, or compares.
#pragma once

#include <map>

#include "tensor/storage.hpp"

namespace spool::detail {

inline bool may_change_unseen(const Tensor& tensor) {
  return is_borrowed(tensor) || owner(tensor).editors.load(std::memory_order_relaxed) > 0;
}

/// Changes the version of elements that a borrower has written since the last look.
void inspect_loans(const Header& owner);

/// version(), after that.
inline std::uint32_t checked_version(const Tensor& tensor) {
  if (owner(tensor).editors.load(std::memory_order_relaxed) > 0) inspect_loans(owner(tensor));
  return version(tensor);
}

/// Whether two tensors on the host have the same type and shape, and the same bits in each element.
bool same_elements(const Tensor& a, const Tensor& b);
std::size_t hash_of_elements(const Tensor& tensor);

/// The view that has each element once.
Tensor without_repeats(const Tensor& tensor);

/// Copies of tensors as they are now. Asked again for one that has not changed, it gives the same copy.
class Snapshots {
 public:
  Tensor of(const Tensor& tensor);

 private:
  /// The latest copy, by the address of the first element.
  std::map<const void*, Tensor> copies_;
};

}  // namespace spool::detail
