#include "dispatch/interpreter.hpp"

#include "dispatch/finite.hpp"
#include "dispatch/keys.hpp"
#include "dispatch/placement.hpp"
#include "runtime/thread_object.hpp"

namespace spool::detail {

constinit std::atomic<int> interpreter_count{0};

// Empties a thread's interpreter stack when the thread ends, because a Tape may outlive its thread.
struct ThreadEnd {
  ~ThreadEnd() {
    while (Interpreter* left = context.top) {
      left->deactivate();
      if (!left->released_.exchange(true)) continue;
      --interpreter_count;
      delete left;
    }
  }
};

namespace {

constinit std::atomic<std::uint64_t> last_interpreter_id{0};

void dispatch(const Call& call, Var* outputs) {
  if (context.top) {
    context.top->process(call, outputs);
  } else {
    run(call, outputs);
  }
}

SPOOL_NOINLINE void dispatch_and_check(const Call& call, Var* outputs) {
  {
    const Scoped muted(context.checking, Checking::muted);
    dispatch(call, outputs);
  }
  require_finite(call, {outputs, call.outputs}, Pass::forward);
  context.at_site = false;
}

}  // namespace

void apply(const Call& call, Var* outputs) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!TensorAccess::header(tensor_of(call[i])))
      call.fail("input {} holds nothing: it was default-constructed or moved from", i);
  }
  const InterpreterStackGuard scope;
  if (context.checking == Checking::on) return dispatch_and_check(call, outputs);
  dispatch(call, outputs);
}

// These three are shorthand for apply(), so they are defined with it and not in op/.
Var OpDef::operator()(std::span<const Var> arguments, const Attrs& attributes) const {
  Var result;
  apply({*this, arguments, attributes, 1}, &result);
  return result;
}

Vars OpDef::apply_all(std::span<const Var> arguments, const Attrs& attributes, std::size_t output_count) const {
  Vars results(output_count);
  apply({*this, arguments, attributes, output_count}, results.data());
  return results;
}

Vars Call::with_inputs(std::span<const Var> others) const { return op.apply_all(others, attrs, outputs); }

Vars lower(const Call& call) {
  const Scoped composite(context.composite, context.composite ? context.composite : &call.op);
  check_types(call);
  const DeviceScope ambient(device_for(call));
  if (call.op.infer) call.op.infer(call);
  Vars results = call.op.lower(call);
  call.require(results.size() >= call.outputs, "gives {} outputs, but {} were asked for", results.size(), call.outputs);
  results.resize(call.outputs);
  return results;
}

void apply_lowered(const Call& call, Var* outputs) {
  for (Var& result : lower(call)) *outputs++ = current_value(std::move(result));
}

bool apply_unfolded(const Call& call, Var* outputs) {
  const std::optional<Vars> results = call.op.derivative.unfold ? call.op.derivative.unfold(call) : std::nullopt;
  if (results) std::transform(results->begin(), results->end(), outputs, current_value);
  return results.has_value();
}

std::uint64_t latest_interpreter() { return last_interpreter_id.load(std::memory_order_relaxed); }

Interpreter::Interpreter() : id_(last_interpreter_id.fetch_add(1, std::memory_order_relaxed) + 1) {}

Interpreter::~Interpreter() { deactivate(); }

Boxes& Interpreter::boxes() {
  if (!boxes_) boxes_ = std::make_unique<Boxes>();
  return *boxes_;
}

void Interpreter::activate() {
  thread_object<ThreadEnd>();
  this_thread();
  below_ = std::exchange(context.top, this);
  ++context.interpreters;
  ++interpreter_count;
}

bool Interpreter::deactivate() {
  for (Interpreter** link = &context.top; *link; link = &(*link)->below_) {
    if (*link != this) continue;
    *link = below_;
    --context.interpreters;
    --interpreter_count;
    return true;
  }
  return false;
}

void Interpreter::retire(std::unique_ptr<Interpreter> interpreter) noexcept {
  if (interpreter->deactivate()) return;
  // The extra count makes others_are_recording() true on the owning thread, which then calls destroy_retired().
  ++interpreter_count;
  Interpreter* left = interpreter.release();
  if (!left->released_.exchange(true)) return;
  --interpreter_count;
  delete left;
}

void Interpreter::destroy_retired() noexcept {
  int reachable = 0;
  for (const Interpreter* active = context.top; active; active = active->below_) ++reachable;
  if (reachable != context.interpreters) return;
  for (Interpreter* next = context.top; next;) {
    Interpreter* active = std::exchange(next, next->below_);
    if (!active->released_) continue;
    --interpreter_count;
    delete active;
  }
}

bool Interpreter::is_active() const {
  for (const Interpreter* active = context.top; active; active = active->below_) {
    if (active == this) return true;
  }
  return false;
}

Tracer* active_tracer() {
  for (Interpreter* active = context.top; active; active = active->below()) {
    if (Tracer* tracer = active->as_tracer()) return tracer;
  }
  return nullptr;
}

bool is_tracing_top_level() {
  for (const Interpreter* active = context.top; active; active = active->below()) {
    if (active->is_top_level_tracer()) return true;
  }
  return false;
}

Var without_stale_tags(Var var) {
  const Interpreter* active = context.top;
  while (owner_of(var) != 0) {
    while (active && active->id() > owner_of(var)) active = active->below();
    if (active && active->owns(var)) break;
    var = without_tag(var);
  }
  return var;
}

bool is_traced_parameter(const Var& var) {
  return wrapper_of(var) && header(tensor_of(var)).is_parameter && active_tracer();
}

}  // namespace spool::detail
