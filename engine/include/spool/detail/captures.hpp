// The hooks by which a Tensor tells compile(f) that `f` has used it, and later that it has been reassigned. See
// tensor/captures.hpp.
#pragma once

#include <spool/detail/compiler.h>

#include <atomic>

SPOOL_API_BEGIN
namespace spool {

class Tensor;

namespace detail {

/// How many functions are being traced by compile(f), on all threads.
extern constinit std::atomic<int> open_capture_logs;

/// Watches the handle, if this thread is tracing such a function.
void watch_handle(const Tensor& handle) noexcept;
/// For a watched handle that is about to be assigned, moved from or destroyed.
void handle_changes(Tensor& handle) noexcept;

}  // namespace detail
}  // namespace spool
SPOOL_API_END
