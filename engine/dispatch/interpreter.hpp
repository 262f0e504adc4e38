// The one path that every operator takes.
//
// Each thread has a stack of interpreters: tapes, tracers, jvp and vmap. `apply` hands a call to the innermost one.
// That removes its own tags from the inputs, applies operators while it is suspended, and tags the outputs. When no
// interpreter is left, the operator runs.
#pragma once

#include "dispatch/parameters.hpp"
#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

class Tracer;
class Boxes;

/// Applies an operator, and stores its `call.outputs` results in `outputs`.
void apply(const Call& call, Var* outputs);

/// Applies a composite's lowering in its place. Errors still name the composite.
Vars lower(const Call& call);
void apply_lowered(const Call& call, Var* outputs);

/// Applies Derivative::unfold in the call's place, if it has one that takes the call.
bool apply_unfolded(const Call& call, Var* outputs);

/// Runs an operator on concrete tensors. `apply` calls this when no interpreter is active.
void run(const Call& call, Var* outputs);
/// Runs an operator that is not lowered, without moving its inputs. If it has a kernel, they must be on the host.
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
  /// Whether this is a NoGrad: it tracks nothing, and stops the interpreters further out from differentiating.
  virtual bool stops_gradients() const { return false; }
  /// Whether this only takes derivatives, and so can skip the operators that a NoGrad hides.
  virtual bool only_differentiates() const { return false; }
  virtual bool tracks_parameters() const { return false; }

  /// A tracer keeps each parameter's current value in its graph, so it takes over reads and writes. Other interpreters
  /// decline, by returning an undefined Var or false.
  virtual Var read_parameter(const Var& /*parameter*/) { return {}; }
  virtual bool write_parameters(std::span<const Assignment> /*assignments*/) { return false; }

  std::uint64_t id() const { return id_; }
  Interpreter* below() const { return below_; }
  bool owns(const Var& var) const { return owner_of(var) == id_; }

  /// The Vars that this keeps alive for Reals, which refer to them by key.
  Boxes& boxes();

  /// Removes this from the thread's stack, even if it is not the innermost. Returns false if it was not on the stack.
  bool deactivate();
  /// Destroys an interpreter that the user owns, from any thread. Only the owning thread may change its stack, so
  /// another thread just marks the interpreter as retired, and the owner destroys it later.
  static void retire(std::unique_ptr<Interpreter> interpreter) noexcept;
  /// Destroys this thread's retired interpreters. It does nothing while any of the thread's interpreters is suspended.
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
  /// Set both by retire() on another thread and by the end of the owning thread. Whichever comes second destroys this.
  std::atomic<bool> released_{false};
  Interpreter* below_ = nullptr;
  std::unique_ptr<Boxes> boxes_;
};

/// The number of interpreters on all threads' stacks, plus one for each that is retired but not yet destroyed.
extern constinit std::atomic<int> interpreter_count;

/// Whether another thread may have an interpreter. Only then do results need a ThreadMark.
inline bool others_are_recording() { return interpreter_count.load(std::memory_order_relaxed) != context.interpreters; }

/// The id of the interpreter that was made last, on any thread.
std::uint64_t latest_interpreter();

/// Marks a scope that holds pointers into the thread's interpreter stack. Retired interpreters are destroyed only on
/// entry to the outermost such scope, so those pointers stay valid.
class InterpreterStackGuard {
 public:
  InterpreterStackGuard() {
    if (context.depth++ == 0 && others_are_recording()) Interpreter::destroy_retired();
  }
  InterpreterStackGuard(const InterpreterStackGuard&) = delete;
  InterpreterStackGuard& operator=(const InterpreterStackGuard&) = delete;
  ~InterpreterStackGuard() { --context.depth; }
};

/// Within this scope operators run eagerly: no interpreter, FiniteCheck or capture log sees them, and there is no
/// ambient device.
class EagerScope {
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

/// untagged(), for a tag that belongs to another interpreter. If that is on another thread, the result gets a
/// ThreadMark: see provenance.hpp.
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
