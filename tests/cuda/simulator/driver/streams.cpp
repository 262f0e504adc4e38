// Streams, events, capture and graphs. Work runs as late as it may, so that a missing wait shows.
#include <algorithm>
#include <chrono>
#include <utility>

#include "driver.hpp"

using Instant = std::chrono::steady_clock::time_point;

struct CUevent_st {
  CUcontext context;
  bool is_timed;
  spool::simulator::Clock moment;
  std::shared_ptr<std::optional<Instant>> instant;
  bool was_queried = false;
};

struct CUgraph_st {
  CUcontext context;
  std::shared_ptr<const std::vector<spool::simulator::Work>> nodes;
};

struct CUgraphExec_st {
  CUcontext context;
  std::shared_ptr<const std::vector<spool::simulator::Work>> nodes;
  spool::simulator::Clock last_launch;
};

namespace spool::simulator {
namespace {

// A real queue is bounded too.
constexpr std::size_t kMaxQueueLength = 4096;

struct Streams {
  /// Clocks name streams, so one that is destroyed is kept.
  std::vector<std::shared_ptr<CUstream_st>> destroyed;
  std::vector<CUstream> capturing;
  /// What the program has waited for, and so what all later work follows.
  Clock awaited;
};
Streams& streams() { return lasting<Streams>(); }

thread_local CUstreamCaptureMode own_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_own(const Capture& capture) { return capture.thread == std::this_thread::get_id(); }

CUstream_st& plain_stream(CUstream handle) {
  CUstream_st& stream = *Handles<CUstream_st>::here(handle);
  require(!stream.capture, "capture", "the stream is capturing");
  return stream;
}

void run_tasks(const Clock& moment) {
  for (const auto& [stream, count] : moment) {
    while (stream->done < count) {
      Clock before = stream->queue.front().clock;
      before.erase(stream);
      run_tasks(before);
      const Task task = std::move(stream->queue.front());
      stream->queue.pop_front();
      ++stream->done;
      running.stream = stream;
      running.clock = &task.clock;
      perform(task.work);
      running = {.serial = running.serial};
    }
  }
}

CUresult await(const Clock& moment) {
  run_until(moment);
  merge(streams().awaited, moment);
  CUctx_st& context = *current_context();
  context.failure_is_known = context.failure != CUDA_SUCCESS;
  return context.failure;
}

}  // namespace

Running running;

bool covers(const Clock& later, const Clock& earlier) {
  return std::ranges::all_of(earlier, [&](const auto& entry) {
    const auto found = later.find(entry.first);
    return found != later.end() && found->second >= entry.second;
  });
}

void merge(Clock& into, const Clock& other) {
  for (const auto& [stream, count] : other) into[stream] = std::max(into[stream], count);
}

void perform(const Work& work) {
  CUresult& failure = running.stream->context->failure;
  if (work.kind == Work::kernel && failure == CUDA_SUCCESS) failure = static_cast<CUresult>(injected("kernel"));
  if (work.kind != Work::allocation && failure != CUDA_SUCCESS) return;
  running.name = work.name;
  ++running.serial;
  counters().kernels_run += work.kind == Work::kernel || work.kind == Work::library;
  work.run();
}

void run_until(const Clock& moment) {
  run_tasks(moment);
  hide_device_memory();
}

CUresult submit(CUstream handle, Work work) {
  CUstream_st& stream = *Handles<CUstream_st>::here(handle);
  if (stream.capture) {
    require(is_own(*stream.capture), "capture", "another thread is capturing on the stream");
    require(work.kind != Work::allocation, "capture", "memory is allocated or freed on a capturing stream");
    require(work.kind != Work::graph, "capture", "a graph is launched on a capturing stream");
    if (stream.capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    stream.capture->nodes.push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  if (stream.queue.size() >= kMaxQueueLength) run_until({{handle, stream.done + kMaxQueueLength / 2}});
  counters().launches += work.kind == Work::kernel || work.kind == Work::library;
  merge(stream.clock, streams().awaited);
  ++stream.clock[handle];
  stream.queue.push_back({std::move(work), stream.clock});
  return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, const char* name, std::function<void()> work) {
  return enter("enqueue", kContext, [&] { return submit(stream, {Work::library, name, std::move(work)}); });
}

bool is_capturing(CUstream stream) {
  bool capturing = false;
  locked([&] { capturing = Handles<CUstream_st>::anywhere(stream)->capture.has_value(); });
  return capturing;
}

void require_no_capture(std::string_view call) {
  if (own_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  locked([&] {
    for (CUstream stream : streams().capturing) {
      if (is_own(*stream->capture)) {  // Even a relaxed capture is relaxed only for the sake of NVIDIA's libraries.
        violation("capture", fmt::format("{} is called by a thread that is capturing", call));
      }
    }
  });
}

void invalidate_own_captures() {
  for (CUstream stream : streams().capturing) stream->capture->invalidated |= is_own(*stream->capture);
}

}  // namespace spool::simulator

using namespace spool::simulator;

// Streams

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return enter(__func__, kContext, [&] {
    require(flags == CU_STREAM_NON_BLOCKING, "blocking-stream", "the stream would wait for the program's stream 0");
    *stream = Handles<CUstream_st>::add({current_context()});
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return enter(__func__, kContext, [&] {
    if (!plain_stream(stream).clock.empty()) streams().destroyed.push_back(Handles<CUstream_st>::here(stream));
    Handles<CUstream_st>::remove(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return enter(__func__, kNoCapture, [&] {
    ++counters().waits;
    return await(plain_stream(stream).clock);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return enter(__func__, kContext, [&] {
    require(flags == CU_EVENT_WAIT_DEFAULT, "not-simulated", "flags");
    merge(plain_stream(stream).clock, Handles<CUevent_st>::anywhere(event)->moment);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  const auto run = [=] {
    ++counters().host_functions_run;
    hide_device_memory();
    run_host_function(function, data);
  };
  return enter(__func__, kContext, [&] { return submit(stream, {Work::host, "a host function", run}); });
}

// Events

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return enter(__func__, kContext, [&] {
    *event = Handles<CUevent_st>::add({current_context(), (flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return enter(__func__, kContext, [&] { Handles<CUevent_st>::remove(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return enter(__func__, kContext, [&] {
    CUevent_st& event = *Handles<CUevent_st>::here(handle);
    const Clock& clock = plain_stream(stream).clock;
    event.instant = std::make_shared<std::optional<Instant>>();
    submit(stream,
           {Work::fill, "an event", [instant = event.instant] { *instant = std::chrono::steady_clock::now(); }});
    event.moment = clock;
    event.was_queried = false;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return enter(__func__, kNoCapture, [&] {
    ++counters().waits;
    return await(Handles<CUevent_st>::here(event)->moment);
  });
}

// Work that is pending gets done between the first query and the second.
CUresult cuEventQuery(CUevent handle) {
  return enter(__func__, kNoCapture, [&] {
    CUevent_st& event = *Handles<CUevent_st>::here(handle);
    const bool is_pending = event.instant && !*event.instant;
    return is_pending && !std::exchange(event.was_queried, true) ? CUDA_ERROR_NOT_READY : await(event.moment);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return enter(__func__, kNoCapture, [&] {
    for (CUevent event : {start, end}) {
      require(Handles<CUevent_st>::here(event)->is_timed && event->instant, "event", "it is untimed or unrecorded");
      if (!*event->instant) return CUDA_ERROR_NOT_READY;
    }
    *milliseconds = std::chrono::duration<float, std::milli>(**end->instant - **start->instant).count();
    return CUDA_SUCCESS;
  });
}

// Capture

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return enter(__func__, kStarted, [&] { std::swap(*mode, own_capture_mode); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return enter(__func__, kContext, [&] {
    require(mode != CU_STREAM_CAPTURE_MODE_GLOBAL, "capture", "a global capture restricts the program's other threads");
    plain_stream(stream).capture = Capture{std::this_thread::get_id(), mode};
    streams().capturing.push_back(stream);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return enter(__func__, kContext, [&] {
    const std::optional<Capture>& capture = Handles<CUstream_st>::here(stream)->capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = nullptr;
  // The capture ends even if the call fails.
  std::optional<Capture> capture;
  locked([&] {
    capture.swap(Handles<CUstream_st>::here(stream)->capture);
    std::erase(streams().capturing, stream);
  });
  return enter(__func__, kContext, [&] {
    require(capture && is_own(*capture), "capture", "this thread is not capturing on the stream");
    if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph =
        Handles<CUgraph_st>::add({stream->context, std::make_shared<std::vector<Work>>(std::move(capture->nodes))});
    ++counters().live_graphs;
    return CUDA_SUCCESS;
  });
}

// Graphs

CUresult cuGraphDestroy(CUgraph graph) {
  return enter(__func__, kContext, [&] {
    Handles<CUgraph_st>::remove(graph);
    --counters().live_graphs;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* exec, CUgraph graph, unsigned long long flags) {
  return enter(__func__, kNoCapture, [&] {
    require(flags == 0, "not-simulated", "flags");
    *exec = Handles<CUgraphExec_st>::add({current_context(), Handles<CUgraph_st>::here(graph)->nodes});
    ++counters().instantiations;
    ++counters().live_graphs;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return enter(__func__, kContext, [&] {
    Handles<CUgraphExec_st>::remove(exec);
    --counters().live_graphs;
  });
}

CUresult cuGraphExecUpdate(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return enter(__func__, kNoCapture, [&] {
    auto& nodes = Handles<CUgraphExec_st>::here(exec)->nodes;
    const auto& others = Handles<CUgraph_st>::here(graph)->nodes;
    *info = {};
    if (!std::ranges::equal(*nodes, *others, {}, &Work::kind, &Work::kind)) {
      info->result = nodes->size() == others->size() ? CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED
                                                     : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
      return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    }
    nodes = others;
    ++counters().updates;
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphUpload(CUgraphExec exec, CUstream stream) {
  return enter(__func__, kContext,
               [&] { merge(plain_stream(stream).clock, Handles<CUgraphExec_st>::here(exec)->last_launch); });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return enter(__func__, kContext, [&] {
    CUgraphExec_st& exec = *Handles<CUgraphExec_st>::here(handle);
    merge(plain_stream(stream).clock, exec.last_launch);
    submit(stream, {Work::graph, "a graph", [nodes = exec.nodes] { std::ranges::for_each(*nodes, perform); }});
    exec.last_launch = stream->clock;
    ++counters().graph_launches;
  });
}
