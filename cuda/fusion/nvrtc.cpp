#include "fusion/nvrtc.hpp"

#include <nvrtc.h>

#include "runtime/shared_library.hpp"

namespace spool::detail::cuda {
namespace {

// NVRTC opens its built-ins by name and does not look in its own folder, so it fails wherever the loader does not
// search that. A library that is loaded already answers to its name.
SharedLibrary load_nvrtc() {
  SharedLibrary library(text("libnvrtc.so.{}", CUDA_VERSION / 1000).c_str(), "NVRTC");
  int major = 0, minor = 0;
  SPOOL_SYMBOL(library, nvrtcVersion)(&major, &minor);
  const std::filesystem::path beside = library.find_beside(text("libnvrtc-builtins.so.{}.{}", major, minor));
  if (!beside.empty()) const SharedLibrary built_ins(beside.c_str(), "NVRTC's built-ins");
  return library;
}

class Nvrtc {
 public:
  std::string compile(const std::string& source, const GpuTraits& gpu) const {
    const int architecture = gpu.architecture, target = nearest_architecture(architecture);
    // Machine code serves the later GPUs of its major version too, except on Tegra.
    const bool native = target == architecture || (target / 10 == architecture / 10 && !gpu.integrated);
    const std::string target_option = text("--gpu-architecture={}_{}", native ? "sm" : "compute", target);
    // As in the built-in kernels, each product is rounded, so fusing changes no result.
    const char* const options[] = {target_option.c_str(), "--std=c++20", "--fmad=false", "--minimal"};

    nvrtcProgram program = nullptr;
    check(create_(&program, source.c_str(), "fused.cu", 0, nullptr, nullptr));
    const std::unique_ptr<nvrtcProgram, decltype(destroy_)> owner(&program, destroy_);
    const nvrtcResult result = compile_(program, std::size(options), options);
    if (result != NVRTC_SUCCESS) {
      fail("NVRTC cannot compile a fused kernel for sm_{}: {}\n{}", architecture, describe_(result),
           read(program, log_size_, log_).c_str());
    }
    return native ? read(program, cubin_size_, cubin_) : read(program, ptx_size_, ptx_);
  }

 private:
  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail("NVRTC cannot compile a fused kernel: {}", describe_(result));
  }

  int nearest_architecture(int architecture) const {
    int count = 0, nearest = 0;
    check(architecture_count_(&count));
    std::vector<int> known(count);
    check(architectures_(known.data()));
    for (const int candidate : known) {
      if (candidate <= architecture) nearest = std::max(nearest, candidate);
    }
    if (nearest == 0) fail("NVRTC cannot compile a fused kernel: it no longer knows sm_{}", architecture);
    return nearest;
  }

  std::string read(nvrtcProgram program, decltype(nvrtcGetPTXSize)* size_of, decltype(nvrtcGetPTX)* contents) const {
    std::size_t size = 0;
    check(size_of(program, &size));
    std::string bytes(size, '\0');
    check(contents(program, bytes.data()));
    return bytes;
  }

  const SharedLibrary library_ = load_nvrtc();
  // NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define SPOOL_NVRTC_FUNCTION(member, name) decltype(name)* member = SPOOL_SYMBOL(library_, name)
  SPOOL_NVRTC_FUNCTION(describe_, nvrtcGetErrorString);
  SPOOL_NVRTC_FUNCTION(architecture_count_, nvrtcGetNumSupportedArchs);
  SPOOL_NVRTC_FUNCTION(architectures_, nvrtcGetSupportedArchs);
  SPOOL_NVRTC_FUNCTION(create_, nvrtcCreateProgram);
  SPOOL_NVRTC_FUNCTION(destroy_, nvrtcDestroyProgram);
  SPOOL_NVRTC_FUNCTION(compile_, nvrtcCompileProgram);
  SPOOL_NVRTC_FUNCTION(log_size_, nvrtcGetProgramLogSize);
  SPOOL_NVRTC_FUNCTION(log_, nvrtcGetProgramLog);
  SPOOL_NVRTC_FUNCTION(cubin_size_, nvrtcGetCUBINSize);
  SPOOL_NVRTC_FUNCTION(cubin_, nvrtcGetCUBIN);
  SPOOL_NVRTC_FUNCTION(ptx_size_, nvrtcGetPTXSize);
  SPOOL_NVRTC_FUNCTION(ptx_, nvrtcGetPTX);
#undef SPOOL_NVRTC_FUNCTION
};

}  // namespace

std::string compile_with_nvrtc(const std::string& source, const GpuTraits& gpu) {
  static const Nvrtc& nvrtc = *new Nvrtc;
  return nvrtc.compile(source, gpu);
}

}  // namespace spool::detail::cuda
