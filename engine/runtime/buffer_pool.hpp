// Aligned buffers, recycled through per-thread free lists so that a steady loop never reaches malloc.
#pragma once

#include <cstddef>

namespace spool::detail {

inline constexpr std::size_t kAlignment = 64;

constexpr std::size_t align_up(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// Throws an Error that gives the size if the system refuses.
void* acquire_buffer(std::size_t bytes);

/// Any thread may release a buffer. `bytes` is the size that it was acquired with.
void release_buffer(void* buffer, std::size_t bytes) noexcept;

/// A buffer that lives for a scope.
class Buffer {
 public:
  explicit Buffer(std::size_t bytes) : data_(bytes ? acquire_buffer(bytes) : nullptr), bytes_(bytes) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (data_) release_buffer(data_, bytes_);
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  std::size_t bytes() const { return bytes_; }

 private:
  void* data_;
  std::size_t bytes_;
};

}  // namespace spool::detail
