// Elements that can be written without their version changing: wrapped memory, a tensor with an open Edit, and a tensor
// that is lent to another library. Code that needs such elements later must copy them, or compare them with a copy.
#pragma once

#include <map>

#include "tensor/storage.hpp"

namespace spool::detail {

inline bool may_change_externally(const Tensor& tensor) {
  return is_borrowed(tensor) || owner(tensor).editors.load(std::memory_order_relaxed) > 0;
}

/// Changes the version if a borrower has written the elements since the last check.
void inspect_loans(const Header& owner);

/// version(), after checking for writes by borrowers.
inline std::uint32_t checked_version(const Tensor& tensor) {
  if (owner(tensor).editors.load(std::memory_order_relaxed) > 0) inspect_loans(owner(tensor));
  return version(tensor);
}

/// Whether two tensors on the host have the same type and shape, and the same bits in each element.
bool same_elements(const Tensor& a, const Tensor& b);
std::size_t hash_of_elements(const Tensor& tensor);

/// A view in which each broadcast axis has size 1, so that no element is repeated.
Tensor unbroadcast(const Tensor& tensor);

/// Takes copies of tensors. For a tensor that has not changed since its last copy, it returns that copy again.
class Snapshots {
 public:
  Tensor of(const Tensor& tensor);

 private:
  /// The latest copy, by the address of the first element.
  std::map<const void*, Tensor> copies_;
};

}  // namespace spool::detail
