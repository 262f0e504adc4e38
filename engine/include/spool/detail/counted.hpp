#pragma once

#include <spool/detail/compiler.h>

#include <atomic>
#include <cstdint>
#include <utility>

SPOOL_API_BEGIN
namespace spool::detail {

/// The base of an object that Shared points to. It starts with one owner.
struct Counted {
  std::atomic<std::uint32_t> owners{1};
};

/// A one-word shared pointer. T may be incomplete: its last owner calls `Destroy`.
template <class T, void (*Destroy)(Counted*) noexcept>
class Shared {
 public:
  Shared() = default;
  explicit Shared(Counted* adopted) : object_(adopted) {}
  Shared(const Shared& other) : object_(other.object_) {
    if (object_) object_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Shared(Shared&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Shared() {
    // A sole owner cannot race with another thread, so most temporaries skip the atomic decrement.
    if (object_ && (unique() || object_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1)) Destroy(object_);
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  explicit operator bool() const { return object_ != nullptr; }
  bool unique() const { return object_->owners.load(std::memory_order_acquire) == 1; }

 private:
  Counted* object_ = nullptr;
};

}  // namespace spool::detail
SPOOL_API_END
