// The tensors that `f` captured while compile(f) traced it. The log tells when one has changed, so that a stale plan is
// never replayed.
//
// A captured tensor can change in three ways, and a log notices each differently:
// - Its handle, the user's Tensor or Var, is rebound or destroyed. The handle has a flag, and reports that itself.
// - Its elements are written through spool, which changes their version.
// - They are wrapped or lent, and are written from outside spool. The log compares them with a copy.
//
// The log cannot tell the function's temporaries from captured tensors, so it records both. The temporaries have been
// destroyed by the time of finish(), which drops them.
//
// A parameter that another thread reads during the trace is recorded separately, as a concurrent read, because that
// thread may or may not be working for `f`.
#pragma once

#include <map>
#include <unordered_set>

#include "runtime/context.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {

class CaptureLog {
 public:
  CaptureLog();
  CaptureLog(const CaptureLog&) = delete;
  CaptureLog& operator=(const CaptureLog&) = delete;
  ~CaptureLog();

  /// While this lives, the calling thread's reads go to the log.
  class Open {
   public:
    explicit Open(CaptureLog& log);
    ~Open();

   private:
    Scoped<CaptureLog*> current_;
  };

  void add_elements(const Tensor& tensor);
  /// For a tensor that the function edits. Unless it was read first, its version is taken in finish(), so that the
  /// function's own writes do not make the plan stale.
  void add_edit(const Tensor& tensor);
  /// Makes the log stale once the parameter is assigned. Otherwise a plan reads parameters afresh.
  void add_parameter(const Tensor& parameter);
  /// Records why a plan cannot replace the function.
  void mark_uncompilable(const char* reason) { uncompilable_reason_ = reason; }

  /// Drops the temporaries from the log. Call it after the trace and all its values have been destroyed.
  void finish();
  /// The reason given to mark_uncompilable(), or null.
  const char* uncompilable_reason() const { return uncompilable_reason_; }
  bool is_stale() const;

  bool has_concurrent_reads() const { return !concurrent_reads_.empty(); }
  /// Whether a parameter that was read concurrently has been assigned since. That also makes the log stale.
  bool has_stale_concurrent_read() const;
  /// Call this once the concurrent reads are known not to affect the function.
  void clear_concurrent_reads() { concurrent_reads_.clear(); }

 private:
  friend void watch_handle(const Tensor& handle) noexcept;
  friend void handle_changes(Tensor& handle) noexcept;
  friend void add_concurrent_read(const Tensor& parameter);

  /// A snapshot of part of a tensor.
  struct Copy {
    Layout layout;
    Tensor elements;
  };

  struct Source {
    Tensor tensor;
    std::uint32_t version;
    bool edited_first = false;
    bool made_on_another_thread = false;
    std::vector<Copy> copies = {};
  };

  /// These three are guarded by the lock of the table of watched handles.
  std::unordered_set<const Tensor*> handles_;
  bool finished_ = false;
  std::map<const Header*, Source> concurrent_reads_;

  std::atomic<bool> rebound_{false};
  bool out_of_memory_ = false;
  const char* uncompilable_reason_ = nullptr;
  /// By the owner of the elements.
  std::map<const Header*, Source> sources_;
};

/// Code that reads a tensor's elements outside a kernel must call this.
inline void note_read(const Tensor& tensor) {
  if (open_capture_logs.load(std::memory_order_relaxed) != 0 && context.captures)
    context.captures->add_elements(tensor);
}

void add_concurrent_read(const Tensor& parameter);

/// Code that reads a parameter's elements must call this, even in a kernel.
inline void note_parameter_read(const Tensor& parameter) {
  if (open_capture_logs.load(std::memory_order_relaxed) != 0 && !context.captures) add_concurrent_read(parameter);
}

/// Within this scope reads are not logged, because the library makes them for itself and not for the traced function.
class NoCaptureScope {
 private:
  Scoped<CaptureLog*> captures_{context.captures, nullptr};
};

}  // namespace spool::detail
