#include "runtime/driver.hpp"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>

#include "runtime/shared_library.hpp"
#include "runtime/text.hpp"

namespace spool::detail::cuda {
namespace {

// Code from one major version of the toolkit runs on any driver of that version or a later one.
constexpr int kOldestDriver = CUDA_VERSION / 1000 * 1000;

constinit std::atomic<bool> exiting{false};

std::string in_words(const Driver& api, CUresult result) {
  const char *name = nullptr, *meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  return name && meaning ? text("{} ({})", meaning, name) : text("CUDA error {}", static_cast<int>(result));
}

/// After one of these, the driver refuses all work in the process.
bool is_sticky(CUresult result) {
  switch (result) {
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE: return true;
    default: return false;
  }
}

std::string failure_message(CUresult result, int device, const char* action) {
  const std::string reason = in_words(driver(), result);
  // A kernel's crash is reported by whichever driver call comes next, so the message does not name that call.
  if (is_sticky(result)) return text("cuda:{} has failed, and is unusable until the process ends: {}", device, reason);
  return text("cuda:{} could not {}: {}", device, action, reason);
}

Driver start_driver() {
  const SharedLibrary library("libcuda.so.1", "the NVIDIA driver");

  // The version comes first, since an old driver lacks some of the functions.
  int version = 0;
  const CUresult answer = SPOOL_SYMBOL(library, cuDriverGetVersion)(&version);
  if (answer == CUDA_ERROR_STUB_LIBRARY) {
    fail("libcuda.so.1 is the CUDA toolkit's stub, and not the NVIDIA driver. Take its folder out of LD_LIBRARY_PATH");
  }
  if (answer == CUDA_SUCCESS && version < kOldestDriver) {
    fail("the NVIDIA driver is too old: it is for CUDA {}.{}, and spool needs {}.0", version / 1000,
         version % 1000 / 10, kOldestDriver / 1000);
  }

  Driver api;
#define SPOOL_DRIVER_LOOKUP(name) api.name = SPOOL_SYMBOL(library, name);
  SPOOL_DRIVER_FUNCTIONS(SPOOL_DRIVER_LOOKUP)
#undef SPOOL_DRIVER_LOOKUP

  const CUresult started = SPOOL_SYMBOL(library, cuInit)(0);
  if (started == CUDA_ERROR_NO_DEVICE) fail("the NVIDIA driver finds no GPU. CUDA_VISIBLE_DEVICES may be hiding it");
  if (started != CUDA_SUCCESS) fail("the NVIDIA driver does not start: {}", in_words(api, started));
  // Exit handlers run in reverse order, so this one runs before the driver's own.
  std::atexit([] { exiting = true; });
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = start_driver();
  return api;
}

bool is_exiting() noexcept { return exiting; }

Fault as_fault(CUresult result, int device, const char* action) noexcept {
  if (result == CUDA_SUCCESS) return {};
  // A Fault only points to its message, so each distinct message is kept for good. There are few, and a repeat does not
  // allocate.
  try {
    struct Messages {
      std::mutex mutex;
      std::set<std::string> kept;
    };
    static Messages& messages = *new Messages;
    const std::lock_guard lock(messages.mutex);
    return {messages.kept.insert(failure_message(result, device, action)).first->c_str()};
  } catch (const std::bad_alloc&) {
    return {"cuda:{} failed with CUDA error {}", device, result};
  }
}

void check(CUresult result, int device, const char* action) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(failure_message(result, device, action));
  throw Error(failure_message(result, device, action));
}

}  // namespace spool::detail::cuda
