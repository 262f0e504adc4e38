#include "tensor/outside_writes.hpp"

#include <cstring>
#include <mutex>
#include <spool/wrap.hpp>
#include <string_view>

namespace spool::detail {
namespace {

// A tensor that is lent to another library. Most borrowers only read, so lending does not count as a write. Instead a
// hash of the elements shows whether they have changed.
class Loan {
 public:
  explicit Loan(const Tensor& tensor) : tensor_(tensor), hash_(hash_of_elements(tensor)) {
    const std::lock_guard lock(all().mutex);
    entry_ = all().by_owner.emplace(&owner(tensor), this);
    ++owner(tensor).editors;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    const std::lock_guard lock(all().mutex);
    try {
      inspect();
    } catch (const std::exception&) {
      mark_written(tensor_);
    }
    --owner(tensor_).editors;
    all().by_owner.erase(entry_);
  }

  static void inspect_all(const Header& owner) {
    const std::lock_guard lock(all().mutex);
    const auto [first, last] = all().by_owner.equal_range(&owner);
    for (auto entry = first; entry != last; ++entry) entry->second->inspect();
  }

 private:
  using ByOwner = std::multimap<const Header*, Loan*>;
  struct Loans {
    std::mutex mutex;
    ByOwner by_owner;
  };

  // Never destroyed, because a borrower may end its loan while the process exits.
  static Loans& all() {
    static auto* const loans = new Loans();
    return *loans;
  }

  void inspect() {
    const std::size_t now = hash_of_elements(tensor_);
    if (std::exchange(hash_, now) != now) mark_written(tensor_);
  }

  Tensor tensor_;
  std::size_t hash_;
  ByOwner::iterator entry_;
};

}  // namespace

std::shared_ptr<const void> lend(const Tensor& tensor) {
  // Wrapped memory is always treated as if it could change, and a read-only tensor cannot, so neither needs a Loan.
  if (is_borrowed(tensor) || !tensor.is_writable()) return std::make_shared<const Tensor>(tensor);
  return std::make_shared<const Loan>(tensor);
}

void inspect_loans(const Header& owner) { Loan::inspect_all(owner); }

std::size_t hash_of_elements(const Tensor& tensor) {
  const Tensor dense = unbroadcast(tensor).contiguous();
  return std::hash<std::string_view>()({elements<char>(dense), byte_size(dense)});
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return std::memcmp(elements<void>(a.contiguous()), elements<void>(b.contiguous()), byte_size(a)) == 0;
}

Tensor unbroadcast(const Tensor& tensor) {
  Shape shape = tensor.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor.strides()[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return shape == tensor.shape() ? tensor : make_view(tensor, shape, {tensor.strides()});
}

Tensor Snapshots::of(const Tensor& tensor) {
  const Tensor part = unbroadcast(tensor);
  Tensor& copy = copies_[header(part).data];
  if (!copy.defined() || !same_elements(part, copy)) copy = part.clone();
  return copy.shape() == tensor.shape() ? copy : copy.broadcast_to(tensor.shape());
}

}  // namespace spool::detail
