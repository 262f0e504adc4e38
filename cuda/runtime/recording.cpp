#include "runtime/recording.hpp"

#include <forward_list>

#include "runtime/allocation.hpp"
#include "runtime/state.hpp"

namespace spool::detail::cuda {
namespace {

/// A kernel for the CPU, with its buffers in pinned memory. All graphs run in turn on the device's queue, so every node
/// that calls it can use the same buffers.
struct HostWork {
  Kernel kernel;
  std::size_t input_count;
  /// The inputs, the outputs, and then the scratch.
  std::vector<std::size_t> sizes;
  std::vector<void*> addresses;
  PinnedPool::Block memory;
};

struct HostNode {
  std::shared_ptr<const HostWork> work;
  FaultSlot* faults;

  /// Runs on one of the driver's threads, and so must not call CUDA.
  static void CUDA_CB run(void* self) noexcept {
    const HostNode& node = *static_cast<const HostNode*>(self);
    if (node.faults->has_fault()) return;
    const std::vector<void*>& at = node.work->addresses;
    const Buffers buffers{at.data(), at.data() + node.work->input_count, static_cast<std::byte*>(at.back())};
    if (const Fault fault = node.work->kernel.run(buffers)) node.faults->report(fault);
  }
};

struct DestroyGraph {
  void operator()(CUgraph graph) const noexcept { driver().cuGraphDestroy(graph); }
};
using CapturedGraph = std::unique_ptr<CUgraph_st, DestroyGraph>;

class GraphRecording;
constinit thread_local GraphRecording* being_recorded = nullptr;

class GraphRecording final : public Recording {
 public:
  explicit GraphRecording(Gpu& gpu) : gpu_(gpu), faults_(gpu) {}
  GraphRecording(const GraphRecording&) = delete;
  GraphRecording& operator=(const GraphRecording&) = delete;
  ~GraphRecording() override { drop_executable(); }

  bool is_for(const Gpu& gpu) const { return &gpu == &gpu_; }
  FaultRecord* fault_record() const { return faults_.on_device(); }

  /// Takes the place of what was recorded before.
  void record(const std::function<Fault()>& work) {
    const ContextGuard context_guard(gpu_);
    const std::forward_list<HostNode> old_nodes = std::exchange(host_nodes_, {});
    const CapturedGraph graph = capture(work);
    if (executable_) {
      // Updating the instantiated graph is much faster than making a new one. It can fail, because a library may have
      // chosen other kernels for the new addresses.
      CUgraphExecUpdateResultInfo why{};
      if (gpu_.api.cuGraphExecUpdate(executable_, graph.get(), &why) == CUDA_SUCCESS) return;
      drop_executable();
    }
    CUgraphExec made = nullptr;
    gpu_.check(gpu_.api.cuGraphInstantiate(&made, graph.get(), 0), "prepare a plan");
    executable_ = made;
  }

  Fault replay() noexcept override {
    const ContextGuard context_guard(gpu_);
    const std::lock_guard lock(mutex_);
    CUresult result = gpu_.api.cuGraphLaunch(executable_, gpu_.queue);
    if (result == CUDA_SUCCESS) result = gpu_.api.cuStreamSynchronize(gpu_.queue);
    return result == CUDA_SUCCESS ? faults_.take() : gpu_.as_fault(result, "run a plan");
  }

  /// Adds a node that runs on the host. The fault record is copied there and back, so that a fault on either side stops
  /// the work on the other.
  Fault add_host_node(const std::shared_ptr<const HostWork>& work, const Buffers& buffers) {
    const ContextGuard context_guard(gpu_);
    const Driver& api = gpu_.api;
    CUstream stream = gpu_.recording_stream;
    HostNode& node = host_nodes_.emplace_front(HostNode{work, &faults_});

    CUresult result = faults_.fetch(stream);
    for (std::size_t i = 0; i < work->input_count && result == CUDA_SUCCESS; ++i) {
      if (work->sizes[i] == 0) continue;
      result = api.cuMemcpyDtoHAsync(work->addresses[i], device_address(buffers.inputs[i]), work->sizes[i], stream);
    }
    if (result == CUDA_SUCCESS) result = api.cuLaunchHostFunc(stream, HostNode::run, &node);
    for (std::size_t i = work->input_count; i + 1 < work->sizes.size() && result == CUDA_SUCCESS; ++i) {
      if (work->sizes[i] == 0) continue;
      const CUdeviceptr output = device_address(buffers.outputs[i - work->input_count]);
      result = api.cuMemcpyHtoDAsync(output, work->addresses[i], work->sizes[i], stream);
    }
    if (result == CUDA_SUCCESS) result = faults_.send(stream);
    return gpu_.as_fault(result, "record work for the host");
  }

 private:
  CapturedGraph capture(const std::function<Fault()>& work) {
    CUstream stream = gpu_.recording_stream;
    const std::lock_guard lock(gpu_.recording_mutex);
    const Scoped recording(being_recorded, this);
    // The stricter modes would refuse the allocations that a vendor's library may make at its first call.
    gpu_.check(gpu_.api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "record a plan");
    CUgraph graph = nullptr;
    try {
      if (const Fault fault = work()) {
        throw Error(fault.origin ? text("{}: {}", describe(*fault.origin), describe(fault)) : describe(fault));
      }
      gpu_.check(faults_.fetch(stream), "record a plan");
    } catch (...) {
      // The capture must be ended even after a failure, or the stream could not be used again.
      if (gpu_.api.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) DestroyGraph()(graph);
      throw;
    }
    gpu_.check(gpu_.api.cuStreamEndCapture(stream, &graph), "record a plan");
    return CapturedGraph(graph);
  }

  void drop_executable() noexcept {
    if (!executable_ || is_exiting()) return;
    const ContextGuard context_guard(gpu_);
    gpu_.api.cuGraphExecDestroy(std::exchange(executable_, nullptr));
  }

  Gpu& gpu_;
  FaultSlot faults_;
  /// A list, because the CUDA Graph holds the nodes' addresses.
  std::forward_list<HostNode> host_nodes_;
  std::mutex mutex_;
  CUgraphExec executable_ = nullptr;
};

}  // namespace

std::unique_ptr<Recording> record(Gpu& gpu, const std::function<Fault()>& work, std::unique_ptr<Recording> stale) {
  if (being_recorded) fail("cuda:{} cannot record one plan within another", gpu.index);
  auto* graph = dynamic_cast<GraphRecording*>(stale.get());
  if (!graph || !graph->is_for(gpu)) {
    auto fresh = std::make_unique<GraphRecording>(gpu);
    graph = fresh.get();
    stale = std::move(fresh);
  }
  graph->record(work);
  return stale;
}

Kernel on_host(Gpu& gpu, Kernel kernel, const std::vector<std::size_t>& inputs,
               const std::vector<std::size_t>& outputs) {
  std::vector<std::size_t> sizes = inputs;
  sizes.insert(sizes.end(), outputs.begin(), outputs.end());
  sizes.push_back(kernel.scratch);
  std::size_t total = 0;
  for (const std::size_t size : sizes) total += align_up(size);

  PinnedPool::Block memory = gpu.pinned.allocate(total);
  std::vector<void*> addresses;
  std::byte* next = memory.get();
  for (const std::size_t size : sizes) addresses.push_back(std::exchange(next, next + align_up(size)));

  auto work = std::make_shared<const HostWork>(
      HostWork{std::move(kernel), inputs.size(), std::move(sizes), std::move(addresses), std::move(memory)});
  return {[&gpu, work = std::move(work)](const Buffers& buffers) -> Fault {
    if (!recorded_faults(gpu)) return {"work for the host can join cuda:{} only in a plan", gpu.index};
    try {
      return being_recorded->add_host_node(work, buffers);
    } catch (const std::bad_alloc&) {
      return {"the host is out of memory"};
    }
  }};
}

FaultRecord* recorded_faults(const Gpu& gpu) noexcept {
  return being_recorded && being_recorded->is_for(gpu) ? being_recorded->fault_record() : nullptr;
}

}  // namespace spool::detail::cuda
