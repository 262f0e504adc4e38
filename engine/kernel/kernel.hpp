// A kernel bound to one call's types, sizes and strides. Running it neither allocates nor throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace spool::detail {

/// The addresses for one run.
struct Buffers {
  void* const* inputs;
  void* const* outputs;
  std::byte* scratch;

  template <class T>
  const T* in(std::size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  T* out(std::size_t i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
  template <class T>
  T* temporary(std::size_t byte_offset = 0) const {
    return reinterpret_cast<T*>(scratch + byte_offset);
  }
};

/// An error in a kernel's data, such as an index out of range. Making one does not allocate: the message is formatted
/// later.
struct Fault {
  /// Text in which up to two {} stand for `first` and `second`. It lives at least as long as the kernel. Null for
  /// success.
  const char* pattern = nullptr;
  std::int64_t first = 0;
  std::int64_t second = 0;
  /// In a kernel that does the work of several nodes, the one at fault.
  const struct Origin* origin = nullptr;

  explicit operator bool() const { return pattern != nullptr; }
};

/// Any text as a Fault's pattern.
inline std::string as_pattern(std::string_view message) {
  std::string pattern;
  for (const char letter : message) pattern.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  return pattern;
}

struct Kernel {
  std::function<Fault(const Buffers&)> run;
  /// The bytes that `run` needs at Buffers::scratch.
  std::size_t scratch = 0;
};

}  // namespace spool::detail
