// What the parts of the simulated libcuda share. One lock guards it all, and queued work runs under that lock, on the
// thread that waits for it. Nothing here is destroyed at exit, since a program's own static objects may still call.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "../controls.hpp"
#include "../library.hpp"

namespace spool::simulator {

/// For each stream, how many of its tasks come before some moment.
using Clock = std::map<CUstream, std::uint64_t>;

bool covers(const Clock& later, const Clock& earlier);
void merge(Clock& into, const Clock& other);

/// What a stream queues, and a graph's node.
struct Work {
  enum Kind { kernel, library, upload, download, copy, fill, host, graph, allocation };
  Kind kind;
  const char* name;
  std::function<void()> run;
};

struct Task {
  Work work;
  /// All that it is sure to follow, and itself.
  Clock clock;
};

struct Capture {
  std::thread::id thread;
  CUstreamCaptureMode mode;
  std::vector<Work> nodes;
  bool invalidated = false;
};

}  // namespace spool::simulator

struct CUctx_st {
  int device = 0;
  int references = 0;
  std::int64_t used_bytes = 0;
  /// A sticky error, and whether a wait has shown it to the host yet.
  CUresult failure = CUDA_SUCCESS;
  bool failure_is_known = false;
};

struct CUstream_st {
  CUcontext context;
  std::deque<spool::simulator::Task> queue;
  std::uint64_t done = 0;
  spool::simulator::Clock clock;
  std::optional<spool::simulator::Capture> capture;
};

namespace spool::simulator {

/// The one object of a type.
template <class T>
T& lasting() {
  static T& object = *new T();
  return object;
}

/// The value of SPOOL_SIMULATOR_<name>.
std::int64_t setting(const char* name, std::int64_t otherwise);
int architecture();
std::int64_t memory_of_a_device();
inline Counters& counters() { return lasting<Counters>(); }

// Calls

enum Needs {
  kNothing = 0,
  kStarted = 1,
  /// A current context, whose sticky error the call returns.
  kContext = kStarted | 2,
  /// As for a call that may allocate or wait.
  kNoCapture = kContext | 4,
};

/// Checks what every call must, and runs its body under the lock.
CUresult enter_for_status(const char* call, Needs needs, const std::function<CUresult()>& body);

template <class Body>
CUresult enter(const char* call, Needs needs, const Body& body) {
  return enter_for_status(call, needs, [&] {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDA_SUCCESS;
    } else {
      return body();
    }
  });
}

void locked(const std::function<void()>& action);
CUcontext current_context();
/// Null if there is no such device.
CUcontext context_of(CUdevice device);
/// Runs a function of the program's as the driver does: on another thread, which may not call CUDA.
void run_host_function(CUhostFn function, void* data);

/// The handles of one type that the program holds.
template <class T>
class Handles {
 public:
  static T* add(T object) {
    auto shared = std::make_shared<T>(std::move(object));
    return all().emplace(shared.get(), shared).first->first;
  }

  /// It must be live.
  static const std::shared_ptr<T>& anywhere(T* handle) {
    const auto found = all().find(handle);
    require(found != all().end(), "handle", "a handle is null, or was destroyed");
    return found->second;
  }

  /// It must be of the current context too.
  static const std::shared_ptr<T>& here(T* handle) {
    const std::shared_ptr<T>& object = anywhere(handle);
    require(object->context == current_context(), "context", "a handle is of another device than the current one");
    return object;
  }

  static void remove(T* handle) { all().erase(here(handle).get()); }

 private:
  static auto& all() { return lasting<std::map<T*, std::shared_ptr<T>>>(); }
};

// Streams

/// The work that is running, if any.
struct Running {
  CUstream stream = nullptr;
  const Clock* clock = nullptr;
  const char* name = nullptr;
  /// It differs for each piece of work.
  std::uint64_t serial = 0;
};
extern Running running;

/// Queues or captures.
CUresult submit(CUstream stream, Work work);
/// Runs one piece of the running task.
void perform(const Work& work);
/// Runs all that comes before a moment. That orders nothing for the program, which does not know of it.
void run_until(const Clock& moment);
/// As a real failure does to the capture that it happens in.
void invalidate_own_captures();

// Memory

/// Checks an access of the running work, if the address is one for devices. False if it is not.
bool touch_device(std::uintptr_t address, std::size_t bytes, Access access);
/// The same for pinned memory.
bool touch_pinned(std::uintptr_t address, std::size_t bytes, Access access);
/// Puts device memory out of the host's reach again.
void hide_device_memory();

// Kernels

struct Span {
  std::uintptr_t begin = 0;
  std::size_t bytes = 0;

  bool holds(std::uintptr_t address) const { return address - begin < bytes; }
};

struct HostKernel {
  KernelEntry entry;
  /// Of its library.
  Span image, shared;
};

inline constexpr std::size_t kMaxArgumentBytes = 32764;
inline constexpr unsigned kMaxThreads = 1024;

/// Notes a generated source, to be compiled with all the others when the first of them is needed. Gives its name.
std::string add_source(std::string_view source);
/// `module` is from add_source(), or "built_in".
std::optional<HostKernel> find_kernel(const std::string& module, const std::string& name);

void run_grid(const HostKernel& kernel, Triple blocks, Triple threads, const std::vector<std::byte>& arguments);
/// Which thread of which block is running, or "".
std::string running_thread();

}  // namespace spool::simulator
