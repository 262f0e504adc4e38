// The one path that every operator takes.
//
// Each thread has a stack of interpreters: tapes, tracers, jvp, vmap. `apply` hands a call to the innermost. That
// one takes its own tags off the inputs, applies operators with itself suspended, and tags the outputs. Under the
// last of them, the operator runs.
#pragma once

#include "dispatch/parameters.hpp"
#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

class Tracer;
class Boxes;

/// Fills `call.outputs` Vars.
void apply(const Call& call, Var* outputs);

/// Applies a composite's lowering in its place. Errors still name the composite.
Vars lower(const Call& call);
void apply_lowered(const Call& call, Var* outputs);

/// Applies OpDef::unfold in the call's place, if it has one that takes the call.
bool apply_unfolded(const Call& call, Var* outputs);

/// What `apply` does under the last interpreter.
void run(const Call& call, Var* outputs);
/// Runs an operator that is not lowered, with its inputs where they are. If it has a kernel, that is the host.
void run_in_place(const Call& call, Var* outputs);

class Interpreter {
 public:
  Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  virtual ~Interpreter();

  virtual void process(const Call& call, Var* outputs) = 0;
  virtual Tracer* as_tracer() { return nullptr; }
  virtual bool is_top_level_tracer() const { return false; }
  /// Whether this tracks nothing, and hides operators from the gradients of those further out.
  virtual bool stops_gradients() const { return false; }
  /// Whether all that this does is to take derivatives, so that it has no interest in what is hidden from those.
  virtual bool only_differentiates() const { return false; }
  virtual bool tracks_parameters() const { return false; }

  /// A tracer keeps each parameter's current value in its graph, so it takes over reads and writes. Other interpreters
  /// decline, by returning an undefined Var or false.
  virtual Var read_parameter(const Var& /*parameter*/) { return {}; }
  virtual bool write_parameters(std::span<const Assignment> /*assignments*/) { return false; }

  std::uint64_t id() const { return id_; }
  Interpreter* below() const { return below_; }
  bool owns(const Var& var) const { return owner_of(var) == id_; }

  /// Values that are kept for as long as this lives.
  Boxes& boxes();

  /// Leaves the stack, wherever in it this is. False if it was not there.
  bool deactivate();
  /// Destroys an interpreter that the user owns, on any thread. Only its own thread can take it off the stack, so on
  /// another it is left for that one to destroy.
  static void retire(std::unique_ptr<Interpreter> interpreter) noexcept;
  /// Destroys those that other threads have left to this one, if none of this thread's is suspended.
  static void destroy_retired() noexcept;

 protected:
  /// Becomes this thread's innermost interpreter.
  void activate();
  /// Whether this is on the calling thread's stack and not suspended.
  bool is_active() const;

  /// Until the result is destroyed, operators go to the interpreters further out.
  [[nodiscard]] Scoped<Interpreter*> suspend() const { return {context.top, below_}; }

 private:
  friend struct ThreadEnd;

  std::uint64_t id_ = 0;
  /// Set by retire() on another thread, and by the end of this one's own thread. The later of the two destroys it.
  std::atomic<bool> released_{false};
  Interpreter* below_ = nullptr;
  std::unique_ptr<Boxes> boxes_;
};

/// The interpreters of all threads, and one more for each that is retired and not yet destroyed.
extern constinit std::atomic<int> interpreter_count;

/// Whether another thread may have an interpreter. Only then do results need a ThreadMark.
inline bool others_are_recording() { return interpreter_count.load(std::memory_order_relaxed) != context.interpreters; }

/// The id of the interpreter that was made last, on any thread.
std::uint64_t latest_interpreter();

/// A scope that holds pointers into the thread's stack. Retired interpreters go before the outermost such scope starts.
class UsesInterpreters {
 public:
  UsesInterpreters() {
    if (context.depth++ == 0 && others_are_recording()) Interpreter::destroy_retired();
  }
  UsesInterpreters(const UsesInterpreters&) = delete;
  UsesInterpreters& operator=(const UsesInterpreters&) = delete;
  ~UsesInterpreters() { --context.depth; }
};

/// Within this scope operators run at once, unseen by any interpreter or check, and with no ambient device.
class Eagerly {
 private:
  Scoped<Interpreter*> top_{context.top, nullptr};
  Scoped<Checking> checking_{context.checking, Checking::off};
  Scoped<Device> device_{context.device, Device()};
  Scoped<CaptureLog*> captures_{context.captures, nullptr};
};

/// The tracer that would record an operator applied now, if any.
Tracer* active_tracer();

/// Whether an active tracer is recording a whole graph, as opposed to a subgraph.
bool is_tracing_top_level();

/// untagged() for a tag that is not the caller's own. One from another thread leaves a mark: see provenance.hpp.
Var without_tag(const Var& var);

/// The value as interpreter `id` sees it: without the tags of younger ones, which have ended or are suspended.
inline Var seen_by(std::uint64_t id, const Var& var) {
  return owner_of(var) > id ? seen_by(id, without_tag(var)) : var;
}

/// The value without outer tags of interpreters that are no longer active.
Var without_stale_tags(Var var);

/// Whether `var` is a parameter whose elements must not be relied on, because a trace is in progress.
bool is_traced_parameter(const Var& var);

/// Why an abstract value has no elements, for an error message.
inline constexpr const char* kEscapedValue =
    "was made inside a trace, vmap or compile that has ended, or that is on another thread. Return it from the "
    "function, "
    "and use it on that thread";

}  // namespace spool::detail
