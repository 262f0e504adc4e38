// What a function read from outside itself while compile(f) traced it, so that a stale plan is never replayed.
//
// A captured tensor can change in three ways, and a log notices each differently:
// - Its handle, the user's Tensor or Var, is rebound or destroyed. The handle has a flag, and reports that itself.
// - Its elements are written through spool, which changes their version.
// - They are written behind spool's back, because they are the caller's or are lent. The log compares them with a copy.
//
// The function's own temporaries are noted too, since they look the same. They are gone by the time the log settles.
//
// A parameter that another thread reads meanwhile is only a suspect: that thread may or may not be working for `f`.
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
  /// For a tensor that the function edits. Unless it was read before, its version is taken when the log settles.
  void add_edit(const Tensor& tensor);
  /// Makes the log stale once the parameter is assigned. Otherwise a plan reads parameters afresh.
  void add_parameter(const Tensor& parameter);
  /// Says why no plan can stand in for the function.
  void give_up(const char* reason) { obstacle_ = reason; }

  /// Forgets the temporaries. Call it once the trace and all that it made are destroyed.
  void settle();
  /// The reason given to give_up(), or null.
  const char* obstacle() const { return obstacle_; }
  bool is_stale() const;

  bool has_suspects() const { return !suspects_.empty(); }
  /// Whether a suspect has been assigned, which also makes the log stale.
  bool has_changed_suspect() const;
  /// For suspects that have turned out not to matter.
  void clear_suspects() { suspects_.clear(); }

 private:
  friend void watch_handle(const Tensor& handle) noexcept;
  friend void handle_changes(Tensor& handle) noexcept;
  friend void add_suspect(const Tensor& parameter);

  /// Some of a tensor's elements, as they were.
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
  bool settled_ = false;
  std::map<const Header*, Source> suspects_;

  std::atomic<bool> rebound_{false};
  bool out_of_memory_ = false;
  const char* obstacle_ = nullptr;
  /// By the owner of the elements.
  std::map<const Header*, Source> sources_;
};

/// Whatever reads a tensor's elements outside a kernel calls this.
inline void note_read(const Tensor& tensor) {
  if (open_capture_logs.load(std::memory_order_relaxed) != 0 && context.captures)
    context.captures->add_elements(tensor);
}

void add_suspect(const Tensor& parameter);

/// Whatever reads a parameter's elements, in a kernel or not, calls this.
inline void note_parameter_read(const Tensor& parameter) {
  if (open_capture_logs.load(std::memory_order_relaxed) != 0 && !context.captures) add_suspect(parameter);
}

/// Within this scope, reads are the library's own business and not the traced function's.
class Unlogged {
 private:
  Scoped<CaptureLog*> captures_{context.captures, nullptr};
};

}  // namespace spool::detail
