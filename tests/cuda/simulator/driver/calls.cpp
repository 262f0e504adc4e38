// What every call goes through, the tests' controls, and the calls for devices and contexts.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "driver.hpp"

namespace spool::simulator {
namespace {

struct Failure {
  int status = 0, skip = 0, times = 0;
};

struct Function {
  std::int64_t calls = 0;
  Failure failure;
};

struct Driver final : Controls {
  std::recursive_mutex mutex;
  bool started = false, ended = false;
  std::vector<CUctx_st> contexts;
  std::int64_t memory = 0;
  std::map<std::string, Function, std::less<>> functions;

  Driver() : contexts(setting("DEVICES", 2)) {
    for (std::size_t i = 0; i < contexts.size(); ++i) contexts[i].device = static_cast<int>(i);
    restore();
    const char* wanted = std::getenv("SPOOL_SIMULATOR_FAIL");
    std::istringstream list(wanted ? wanted : "");
    for (std::string item; std::getline(list, item, ',');) {
      const std::size_t colon = std::min(item.find(':'), item.size());
      Failure& failure = functions[item.substr(0, colon)].failure = {.times = 1 << 30};
      if (std::sscanf(item.c_str() + colon, ":%d:%d:%d", &failure.status, &failure.skip, &failure.times) < 1) {
        violation("setting", "SPOOL_SIMULATOR_FAIL takes NAME:STATUS[:SKIP[:TIMES]]");
      }
    }
  }

  Function& function(std::string_view name) {
    name = name.substr(0, name.find("_v"));
    const auto found = functions.find(name);
    return found != functions.end() ? found->second : functions[std::string(name)];
  }

  Counters counters() override {
    const std::lock_guard lock(mutex);
    return simulator::counters();
  }

  std::int64_t calls(std::string_view name) override {
    const std::lock_guard lock(mutex);
    return function(name).calls;
  }

  void fail(std::string_view name, int status, int skip, int times) override {
    const std::lock_guard lock(mutex);
    function(name).failure = {status, skip, times};
  }

  void set_memory(std::int64_t bytes) override {
    const std::lock_guard lock(mutex);
    memory = bytes;
  }

  void restore() override {
    const std::lock_guard lock(mutex);
    memory = setting("MEMORY", std::int64_t{2} << 30);
    for (auto& entry : functions) entry.second.failure = {};
    for (CUctx_st& context : contexts) {
      context.failure = CUDA_SUCCESS;
      context.failure_is_known = false;
    }
  }
};

Driver& driver() { return lasting<Driver>(); }

struct Caller {
  std::array<CUcontext, 16> contexts;
  std::size_t depth;
  const char* call;
  bool is_host_function;
};
thread_local Caller caller;

template <class Body>
CUresult on_device(const char* call, CUdevice device, const Body& body) {
  return enter(call, kStarted, [&] {
    if (!context_of(device)) return CUDA_ERROR_INVALID_DEVICE;
    body(*context_of(device));
    return CUDA_SUCCESS;
  });
}

void push(CUcontext context) {
  require(context && context->references > 0, "context", "the context is not retained");
  require(caller.depth < caller.contexts.size(), "context", "contexts are pushed and not popped");
  caller.contexts[caller.depth++] = context;
}

int attribute_of(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return architecture() / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return architecture() % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return static_cast<int>(setting("MULTIPROCESSORS", 2));
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return static_cast<int>(setting("POOLS", 1));
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return 0;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY: return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kMaxThreads;
    default: violation("not-simulated", fmt::format("device attribute {}", static_cast<int>(attribute)));
  }
}

struct ErrorText {
  CUresult code;
  const char *name, *words;
};

#define SPOOL_ERROR(name, words) \
  { CUDA_ERROR_##name, "CUDA_ERROR_" #name, words }

constexpr ErrorText kErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    SPOOL_ERROR(INVALID_VALUE, "invalid argument"),
    SPOOL_ERROR(OUT_OF_MEMORY, "out of memory"),
    SPOOL_ERROR(NOT_INITIALIZED, "initialization error"),
    SPOOL_ERROR(DEINITIALIZED, "driver shutting down"),
    SPOOL_ERROR(DEVICE_UNAVAILABLE, "the device is busy or unavailable"),
    SPOOL_ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    SPOOL_ERROR(INVALID_DEVICE, "invalid device ordinal"),
    SPOOL_ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    SPOOL_ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    SPOOL_ERROR(NOT_FOUND, "named symbol not found"),
    SPOOL_ERROR(NOT_READY, "device not ready"),
    SPOOL_ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    SPOOL_ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    SPOOL_ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    SPOOL_ERROR(NOT_SUPPORTED, "operation not supported"),
    SPOOL_ERROR(SYSTEM_DRIVER_MISMATCH, "the display driver and the CUDA driver do not match"),
    SPOOL_ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    SPOOL_ERROR(GRAPH_EXEC_UPDATE_FAILURE, "the graph update was not performed"),
    SPOOL_ERROR(UNKNOWN, "unknown error"),
};

CUresult describe(CUresult code, const char* ErrorText::*part, const char** text) {
  const ErrorText* found = std::ranges::find(kErrors, code, &ErrorText::code);
  *text = found == std::end(kErrors) ? nullptr : found->*part;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

void violation(std::string_view rule, std::string_view detail) {
  const char* where = running.name ? running.name : caller.call ? caller.call : "the program";
  std::fflush(stdout);
  fmt::print(stderr, "CUDA simulator: rule '{}' broken in {}{}: {}\n", rule, where, running_thread(), detail);
  std::abort();
}

std::int64_t setting(const char* name, std::int64_t otherwise) {
  const char* value = std::getenv((std::string("SPOOL_SIMULATOR_") + name).c_str());
  return value && *value ? std::strtoll(value, nullptr, 10) : otherwise;
}

int architecture() { return static_cast<int>(setting("ARCHITECTURE", 90)); }

std::int64_t memory_of_a_device() { return driver().memory; }

void locked(const std::function<void()>& action) {
  require(!caller.is_host_function, "host-function", "a host function calls CUDA");
  const std::lock_guard lock(driver().mutex);
  action();
}

int injected(std::string_view call) {
  int status = 0;
  locked([&] {
    Function& function = driver().function(call);
    ++function.calls;
    Failure& failure = function.failure;
    if (failure.times == 0 || failure.skip-- > 0) return;
    --failure.times;
    status = failure.status;
    invalidate_own_captures();
  });
  return status;
}

CUresult enter_for_status(const char* call, Needs needs, const std::function<CUresult()>& body) {
  const auto checked = [&] {
    if (driver().ended) return CUDA_ERROR_DEINITIALIZED;
    if (const int status = injected(call)) return static_cast<CUresult>(status);
    if (needs >= kStarted && !driver().started) return CUDA_ERROR_NOT_INITIALIZED;
    if (needs >= kContext && current_context()->failure_is_known) return current_context()->failure;
    if (needs >= kNoCapture) require_no_capture(call);
    return body();
  };
  CUresult status = CUDA_SUCCESS;
  caller.call = call;
  locked([&] { status = checked(); });
  caller.call = nullptr;
  return status;
}

CUcontext current_context() {
  require(caller.depth > 0, "context", "no context is current on this thread");
  return caller.contexts[caller.depth - 1];
}

int current_device() { return current_context()->device; }

CUcontext context_of(CUdevice device) {
  return device >= 0 && device < std::ssize(driver().contexts) ? &driver().contexts[device] : nullptr;
}

void run_host_function(CUhostFn function, void* data) {
  std::thread([=] {
    caller.is_host_function = true;
    function(data);
  }).join();
}

}  // namespace spool::simulator

using namespace spool::simulator;

Controls* spool_simulator_controls() { return &driver(); }

CUresult cuGetErrorName(CUresult code, const char** text) { return describe(code, &ErrorText::name, text); }

CUresult cuGetErrorString(CUresult code, const char** text) { return describe(code, &ErrorText::words, text); }

CUresult cuDriverGetVersion(int* version) {
  return enter(__func__, kNothing, [&] { *version = static_cast<int>(setting("DRIVER", 13000)); });
}

CUresult cuInit(unsigned flags) {
  return enter(__func__, kNothing, [&] {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (driver().contexts.empty()) return CUDA_ERROR_NO_DEVICE;
    if (!driver().started) std::atexit([] { locked([] { driver().ended = true; }); });
    driver().started = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return enter(__func__, kStarted, [&] { *count = static_cast<int>(driver().contexts.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return on_device(__func__, ordinal, [&](CUctx_st&) { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return on_device(__func__, device, [&](CUctx_st&) { std::snprintf(name, length, "Simulated GPU"); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return on_device(__func__, device, [&](CUctx_st&) { *bytes = memory_of_a_device(); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return on_device(__func__, device, [&](CUctx_st&) { *value = attribute_of(attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* retained, CUdevice device) {
  return on_device(__func__, device, [&](CUctx_st& context) {
    ++context.references;
    *retained = &context;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return on_device(__func__, device, [&](CUctx_st& context) {
    require(context.references-- > 0, "context", "the context is released more often than it was retained");
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return enter(__func__, kStarted, [&] { push(context); });
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
  return enter(__func__, kStarted, [&] {
    CUcontext context = current_context();
    --caller.depth;
    if (popped) *popped = context;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return enter(__func__, kStarted, [&] { *context = caller.depth > 0 ? current_context() : nullptr; });
}
