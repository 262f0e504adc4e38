// compile(f): a cache of plans behind an ordinary function.
#include <list>
#include <spool/threads.hpp>

#include "device/accelerator.hpp"
#include "dispatch/placement.hpp"
#include "graph/tracer.hpp"
#include "plan/device_runner.hpp"
#include "runtime/buffer_pool.hpp"
#include "tensor/captures.hpp"

namespace spool {

using namespace detail;

namespace {

// Plain data, so that setting it cannot fail, and works while the thread is ending.
struct LastCall {
  bool traced;
  /// Empty if a plan ran.
  char reason[255];
};
constinit thread_local LastCall last_call{false, "no compiled function has been called"};

void report_call(bool traced, std::string_view reason) {
  last_call.traced = traced;
  last_call.reason[reason.copy(last_call.reason, sizeof last_call.reason - 1)] = 0;
}

// `f` traced for one kind of arguments. An argument that is a parameter stays that parameter; the rest are inputs.
class Specialization {
 public:
  /// `replaced` is the stale one for the same arguments, or null.
  Specialization(const Function& f, const Vars& arguments, std::vector<Tensor> inputs, const Specialization* replaced)
      : fixing_(replaced ? replaced->next_fixing() : Fixing::frozen) {
    prepare(trace_with_log(f, arguments), arguments, std::move(inputs));
    // If a parameter read concurrently has changed and the trace has not, the other threads are not working for `f`.
    if (replaced && replaced->captures_.has_stale_concurrent_read() && replaced->hash_ == hash_)
      captures_.clear_concurrent_reads();
    captures_.finish();
    if (!captures_.uncompilable_reason()) return;
    reason_ = captures_.uncompilable_reason();
    plan_.reset();
    graph_ = nullptr;
  }

  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;
  // The thread's spare may be very large, and was perhaps kept for this plan alone.
  ~Specialization() {
    if (plan_ && device_.is_cpu() && plan_->workspace_bytes() >= WorkspaceBuffer::kMinSpare)
      WorkspaceBuffer::release_spare();
  }

  bool serves(const Vars& arguments, std::span<const Tensor> inputs) const {
    const auto alike = [](const Var& a, const Argument& b) {
      return cell_of(a) == cell_of(b.type) && a.dtype() == b.type.dtype() && dims(a) == dims(b.type) &&
             header(tensor_of(a)).device == b.device;
    };
    return threads_ == threads() && (device_.is_cpu() || tf32_ == is_tf32_allowed()) &&
           std::equal(arguments.begin(), arguments.end(), signature_.begin(), signature_.end(), alike) &&
           !(plan_ && PlanAccess::program(*plan_).changed_shape_input(inputs));
  }

  bool is_stale() const { return captures_.is_stale() || has_stale_weights(); }
  /// False if only `f` itself gives the right results.
  bool can_run() const { return plan_ || graph_; }
  const std::string& reason() const { return reason_; }

  /// What the operators in `f` would have given its results.
  ThreadMark mark_for(const Vars& arguments) const {
    ThreadMark mark;
    mark.merge(mark_of_constants_);
    for (const Var& argument : arguments) mark.merge(mark_from(argument));
    if (has_parameters_) mark.parameter_derivative = mark.parameter_value = latest_interpreter();
    return mark;
  }

  Vars run(std::vector<Tensor> inputs) const {
    if (!plan_) {
      upload(inputs);
      return graph_(Vars(inputs.begin(), inputs.end()));
    }
    runs_.fetch_add(1, std::memory_order_relaxed);
    const Program& program = PlanAccess::program(*plan_);
    if (!device_.is_cpu()) return runner_.run(*plan_, std::move(inputs));
    std::vector<Tensor> outputs = program.allocate_outputs();
    // Nothing may fail once the plan has written to its parameters.
    Vars results(outputs.begin(), outputs.end());
    const WorkspaceBuffer memory(plan_->workspace_bytes());
    Workspace workspace(*plan_, {memory.data(), plan_->workspace_bytes()});
    if (const Status status = plan_->run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
    return results;
  }

 private:
  struct Argument {
    /// The parameter itself, or else an abstract value.
    Var type;
    Device device;
  };

  bool has_stale_weights() const { return plan_ && PlanAccess::program(*plan_).is_stale(); }

  // Weights that change every few calls, as a moving average does, are not worth compiling again for.
  Fixing next_fixing() const {
    constexpr std::int64_t kMinRuns = 16;
    return has_stale_weights() && runs_.load(std::memory_order_relaxed) < kMinRuns ? Fixing::none : fixing_;
  }

  std::shared_ptr<GraphData> trace_with_log(const Function& f, const Vars& arguments) {
    Tracer tracer(Tracer::Scope::top_level);
    Vars traced;
    for (const Var& argument : arguments) {
      const Tensor type = make_abstract(argument.dtype(), argument.shape());
      signature_.push_back({argument.is_parameter() ? argument : Var(type), argument.device()});
      traced.push_back(argument.is_parameter() ? argument : tracer.add_input({}, type));
    }
    const CaptureLog::Open open(captures_);
    auto graph = std::make_shared<GraphData>(tracer.finish(f(traced)));
    mark_of_constants_ = tracer.mark_of_constants();
    has_parameters_ = !graph->parameters.empty();
    return graph;
  }

  void prepare(std::shared_ptr<GraphData> graph, const Vars& arguments, std::vector<Tensor> inputs) {
    if (captures_.has_concurrent_reads()) hash_ = hash_of(*graph);
    if (graph->device.is_cpu()) graph->device = first_device(arguments, context.device);
    device_ = graph->device;
    if (!device_.is_cpu()) assign_names(*graph);  // For the error about one that is elsewhere.
    upload(inputs);
    try {
      plan_ = PlanAccess::make(std::make_shared<const Program>(*graph, inputs, fixing_));
    } catch (const NotCompilable& refusal) {
      reason_ = refusal.what();
      graph_ = GraphAccess::make(std::move(graph));
    }
  }

  // The trace has dropped any to() with which `f` moved an argument from the host.
  void upload(std::vector<Tensor>& inputs) const {
    if (device_.is_cpu()) return;
    for (Tensor& input : inputs) {
      if (input.device().is_cpu() && !is_uploaded_implicitly(input)) input = input.to(device_);
    }
  }

  Fixing fixing_;
  mutable std::atomic<std::int64_t> runs_ = 0;
  std::vector<Argument> signature_;
  Device device_;
  int threads_ = threads();
  bool tf32_ = is_tf32_allowed();
  CaptureLog captures_;
  /// Of the graph, if the log has concurrent reads.
  std::size_t hash_ = 0;
  ThreadMark mark_of_constants_;
  bool has_parameters_ = false;
  /// Why there is no plan.
  std::string reason_;
  /// What runs, operator by operator, if there is no plan.
  std::function<Vars(const Vars&)> graph_;
  std::optional<Plan> plan_;
  mutable DeviceRunner runner_;
};

class PlanCache {
 public:
  PlanCache(Function f, std::size_t capacity) : f_(std::move(f)), capacity_(capacity) {}

  Vars operator()(const Vars& arguments) {
    const InterpreterStackGuard scope;
    if (context.checking != Checking::off) return call_f(arguments, false, "a FiniteCheck is active");
    if (!is_hidden_from_interpreters()) return call_f(arguments, false, "a tape or another transform is active");

    bool traced = false;
    std::shared_ptr<const Specialization> chosen;
    Vars results;
    {
      const Scoped<Interpreter*> alone(context.top, nullptr);
      std::vector<Tensor> inputs;
      for (const Var& argument : arguments) {
        if (!argument.is_parameter()) inputs.push_back(detached(VarAccess::readable(argument).contiguous()));
      }
      chosen = find(arguments, inputs);
      traced = !chosen || chosen->is_stale();
      if (traced) chosen = replace(chosen, std::make_shared<const Specialization>(f_, arguments, inputs, chosen.get()));
      if (chosen->can_run()) results = chosen->run(std::move(inputs));
    }
    if (!chosen->can_run()) return call_f(arguments, traced, chosen->reason());
    if (others_are_recording()) mark(results, chosen->mark_for(arguments));
    report_call(traced, chosen->reason());
    return results;
  }

 private:
  // True with no interpreter, and under a NoGrad around which there are only tapes and forward mode.
  static bool is_hidden_from_interpreters() {
    for (const Interpreter* active = context.top; active; active = active->below()) {
      if (!active->only_differentiates()) return false;
    }
    return !context.top || context.top->stops_gradients();
  }

  static void mark(Vars& results, const ThreadMark& mark) {
    if (!needs_mark(mark)) return;
    for (Var& result : results) {
      const bool flows = !context.top && is_float(result.dtype());
      result = with_mark(tensor_of(result), flows ? mark : mark.without_derivative());
    }
  }

  Vars call_f(const Vars& arguments, bool traced, std::string_view reason) const {
    Vars results = f_(arguments);
    report_call(traced, reason);
    return results;
  }

  std::shared_ptr<const Specialization> find(const Vars& arguments, std::span<const Tensor> inputs) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(recent_.begin(), recent_.end(),
                                    [&](const auto& entry) { return entry->serves(arguments, inputs); });
    if (found == recent_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  }

  std::shared_ptr<const Specialization> replace(const std::shared_ptr<const Specialization>& stale,
                                                std::shared_ptr<const Specialization> made) {
    const std::lock_guard lock(mutex_);
    recent_.push_front(made);
    recent_.remove(stale);
    if (recent_.size() > capacity_) recent_.pop_back();
    return made;
  }

  Function f_;
  std::size_t capacity_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Specialization>> recent_;
};

}  // namespace

Function compile(Function f, std::size_t capacity) {
  if (capacity == 0) fail("compile: the capacity must be at least 1");
  return [cache = std::make_shared<PlanCache>(std::move(f), capacity)](const Vars& arguments) {
    return (*cache)(arguments);
  };
}

CompiledCall last_compiled_call() { return {last_call.reason[0] == 0, last_call.traced, last_call.reason}; }

}  // namespace spool
