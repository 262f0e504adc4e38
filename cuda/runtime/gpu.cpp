#include "runtime/gpu.hpp"

#include "runtime/embedded.hpp"
#include "runtime/recording.hpp"
#include "runtime/state.hpp"
#include "toolkit.hpp"

namespace spool::detail::cuda {
namespace {

CUdevice usable_device(Gpu& gpu) {
  CUdevice device = 0;
  gpu.check(gpu.api.cuDeviceGet(&device, gpu.index), "start");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    gpu.check(gpu.api.cuDeviceGetAttribute(&value, which, device), "start");
    return value;
  };
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  gpu.traits = {major * 10 + minor, attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0};
  constexpr int kOldest = SPOOL_CUDA_OLDEST_ARCHITECTURE;
  if (gpu.traits.architecture < kOldest) {
    fail("cuda:{} cannot be used: its compute capability is {}.{}, and spool was built for {}.{} and later", gpu.index,
         major, minor, kOldest / 10, kOldest % 10);
  }
  if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) {
    fail("cuda:{} cannot be used: it has no stream-ordered memory pools", gpu.index);
  }
  return device;
}

/// Why a driver that found no machine code in an image could not use PTX instead. Null for any other result.
const char* why_no_ptx(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_BINARY_FOR_GPU: return "there is no PTX that serves it";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return "the NVIDIA driver is older than the toolkit that made their PTX";
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND: return "the NVIDIA driver is installed without its PTX compiler";
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
      return "CUDA_DISABLE_PTX_JIT or CUDA_DISABLE_JIT forbids compiling their PTX";
    case CUDA_ERROR_INVALID_PTX: return "the NVIDIA driver cannot compile their PTX";
    default: return nullptr;
  }
}

enum class Compiler { nvcc, nvrtc };

CUmodule load_module(Gpu& gpu, const char* image, Compiler compiler) {
  CUmodule module = nullptr;
  const CUresult result = gpu.api.cuModuleLoadData(&module, image);
  if (const char* reason = why_no_ptx(result)) {
    const int architecture = gpu.traits.architecture;
    const bool driver_can_help =
        result != CUDA_ERROR_NO_BINARY_FOR_GPU && result != CUDA_ERROR_JIT_COMPILATION_DISABLED;
    fail("cuda:{} cannot run spool's kernels: none was compiled for its architecture, sm_{}, and {}. {}{}", gpu.index,
         architecture, reason,
         compiler == Compiler::nvcc ? text("Build spool with {} in SPOOL_CUDA_ARCHITECTURES", architecture)
                                    : text("Install an NVRTC that knows sm_{}", architecture),
         driver_can_help ? ", or update the driver" : "");
  }
  gpu.check(result, "load kernels");
  return module;
}

/// Null if the module has none of that name.
CUfunction find_kernel(Gpu& gpu, CUmodule module, const char* name) {
  CUfunction function = nullptr;
  const CUresult result = gpu.api.cuModuleGetFunction(&function, module, name);
  if (result == CUDA_ERROR_NOT_FOUND) return nullptr;
  gpu.check(result, "load a kernel");
  // Otherwise the driver may leave this to the first launch, which can be within a recording.
  gpu.check(gpu.api.cuFuncLoad(function), "load a kernel");
  return function;
}

struct LoadedModule {
  LoadedModule(Gpu& gpu, std::string_view image)
      : gpu(gpu), image(image), module(load_module(gpu, this->image.c_str(), Compiler::nvrtc)) {}
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  ~LoadedModule() {
    if (is_exiting()) return;
    const ContextGuard context_guard(gpu);
    gpu.api.cuStreamSynchronize(gpu.queue);  // A launch may still be waiting there.
    gpu.api.cuModuleUnload(module);
  }

  Gpu& gpu;
  /// PTX must end in a null, and the driver may read an image again when it loads a kernel.
  const std::string image;
  CUmodule module;
};

}  // namespace

void Gpu::start() {
  const CUdevice device = usable_device(*this);
  // Use the primary context, which the host program's own CUDA code shares, and do not change its settings.
  if (!context) check(api.cuDevicePrimaryCtxRetain(&context, device), "start");
  const ContextGuard context_guard(*this);
  for (CUstream* stream : {&queue, &recording_stream}) {
    if (!*stream) check(api.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING), "start");
  }
  pool.start();
  transfers.start();
}

const GpuTraits& traits(const Gpu& gpu) { return gpu.traits; }

// A failure here is not reported, because the driver call that follows will fail too and give the reason.
ContextGuard::ContextGuard(Gpu& gpu) noexcept
    : gpu_(gpu), pushed_(gpu.api.cuCtxPushCurrent(gpu.context) == CUDA_SUCCESS) {}

ContextGuard::~ContextGuard() {
  CUcontext popped = nullptr;
  if (pushed_) gpu_.api.cuCtxPopCurrent(&popped);
}

CUstream ContextGuard::stream() const noexcept { return recorded_faults(gpu_) ? gpu_.recording_stream : gpu_.queue; }

Fault Launcher::launch(KernelArguments& common, void* arguments) const noexcept {
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return {};
  FaultRecord* recorded = recorded_faults(*gpu);
  common.fault = recorded ? recorded : gpu->transfers.queue_faults();
  common.stops = recorded != nullptr;
  const ContextGuard context_guard(*gpu);
  return gpu->as_fault(gpu->api.cuLaunchKernel(function, blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z,
                                               0, context_guard.stream(), &arguments, nullptr),
                       "launch a kernel");
}

CUfunction built_in_kernel(Gpu& gpu, std::string_view name) {
  const std::lock_guard lock(gpu.kernels_mutex);
  if (const auto known = gpu.kernels.find(name); known != gpu.kernels.end()) return known->second;

  const ContextGuard context_guard(gpu);
  const std::string key(name);
  const std::vector<const char*> images = built_in_images();
  gpu.modules.reserve(images.size());
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (i == gpu.modules.size()) gpu.modules.push_back(load_module(gpu, images[i], Compiler::nvcc));
    if (CUfunction function = find_kernel(gpu, gpu.modules[i], key.c_str())) return gpu.kernels[key] = function;
  }
  fail("spool has no GPU kernel named {}", name);
}

std::shared_ptr<CUfunc_st> load_kernel(Gpu& gpu, std::string_view image, const char* name) {
  const ContextGuard context_guard(gpu);
  const auto loaded = std::make_shared<LoadedModule>(gpu, image);
  CUfunction function = find_kernel(gpu, loaded->module, name);
  if (!function) fail("the generated code has no GPU kernel named {}", name);
  return {loaded, function};
}

}  // namespace spool::detail::cuda
