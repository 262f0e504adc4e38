// What every C function does at the boundary: it checks its pointers, and turns exceptions into statuses.
#pragma once

#include <spool/spool.h>

#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace spool::capi {

/// An error that the C interface detects itself, such as a null pointer.
struct Failure : std::runtime_error {
  Failure(spool_status code, const std::string& message) : std::runtime_error(message), status(code) {}

  spool_status status;
};

[[noreturn]] void invalid(const std::string& message);

/// Call this in a catch block. It records the exception as this thread's last error and returns its status, without
/// allocating.
spool_status report_exception(const char* function) noexcept;

template <class Body>
spool_status guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return SPOOL_OK;
  } catch (...) {
    return report_exception(function);
  }
}

// In the checks below, `name` is the argument's name in spool.h, for the error message.

template <class T>
T& required(T* pointer, const char* name) {
  if (!pointer) invalid(std::string(name) + " is null");
  return *pointer;
}

/// The number of items at `first`, which may be null only if that is 0.
std::size_t checked_count(const void* first, std::int64_t count, const char* name);

template <class T>
std::span<T> array_at(T* first, std::int64_t count, const char* name) {
  return {first, checked_count(first, count, name)};
}

std::string_view bytes_at(const void* first, std::int64_t count, const char* name);
std::string string_at(const char* characters, const char* name);
std::vector<std::string> strings_at(const char* const* first, std::int64_t count, const char* name);
std::filesystem::path path_at(const char* characters, const char* name);

template <class Items>
const auto& item_at(const Items& items, std::int64_t index) {
  if (index < 0 || index >= std::ssize(items)) {
    invalid("index " + std::to_string(index) + " is outside a list of " + std::to_string(items.size()));
  }
  return items[index];
}

/// The base of every handle. It records the handle's type, because bindings often hold handles as untyped pointers and
/// could pass the wrong kind.
template <class Self>
struct Handle {
  const char* kind = Self::kKind;
};

void check_kind(const void* handle, const char* expected, const char* name);

template <class T>
T& handle_at(T* handle, const char* name) {
  check_kind(&required(handle, name), T::kKind, name);
  return *handle;
}

/// Gives the caller the handle that `make` returns.
template <class T, class Make>
spool_status make_handle(const char* function, T** out, const Make& make) noexcept {
  return guarded(function, [&] {
    required(out, "out") = nullptr;
    *out = new T(make());  // NOLINT(bugprone-unhandled-exception-at-new): guarded() handles it
  });
}

template <class T>
void free_handle(const char* function, T* handle) noexcept {
  if (handle) guarded(function, [&] { delete &handle_at(handle, "the handle"); });
}

}  // namespace spool::capi
