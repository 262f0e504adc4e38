// A graph's constants are always on the host, where inference, the compiler and files read them.
#pragma once

#include <map>
#include <mutex>
#include <spool/tensor.hpp>

namespace spool::detail {

/// A cache of a graph's large constants on devices. A copy of the graph starts with an empty one.
class Uploads {
 public:
  Uploads() = default;
  Uploads(const Uploads&) noexcept {}
  Uploads& operator=(const Uploads&) noexcept { return *this; }

  /// Uploads the constant the first time.
  Tensor find(const Tensor& constant, Device device) const;
  /// Whether a tensor shares its elements with one of the copies.
  bool holds(const Tensor& tensor) const;

 private:
  struct Copy {
    /// Held so that its header's address, which is the key, is not reused.
    Tensor constant;
    Tensor uploaded;
  };

  mutable std::mutex mutex_;
  mutable std::map<std::pair<const Header*, int>, Copy> copies_;
};

}  // namespace spool::detail
