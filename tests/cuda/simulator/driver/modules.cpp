// Modules and launches.
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "../image.hpp"
#include "driver.hpp"
#include "toolchain.hpp"

struct CUmod_st {
  CUcontext context;
  /// As find_kernel() knows it.
  std::string name;
  /// Empty for a generated module.
  std::string_view fatbin;
  std::map<std::string, CUfunction> functions;
};

struct CUfunc_st {
  CUcontext context;
  std::weak_ptr<CUmod_st> module;
  const std::string* name;
  std::optional<spool::simulator::HostKernel> kernel;
};

namespace spool::simulator {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t bytes;
};
constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";

CUresult read_image(const char* image, CUmod_st& module) {
  if (std::strncmp(image, kFatbinMagic.data(), kFatbinMagic.size()) == 0) {
    require(reinterpret_cast<std::uintptr_t>(image) % 8 == 0, "alignment", "a fatbin must be aligned to 8 bytes");
    FatbinHeader header;
    std::memcpy(&header, image, sizeof header);
    module.name = "built_in";
    module.fatbin = {image, header.header_bytes + header.bytes};
    return architecture() >= 80 ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  if (std::strncmp(image, kImageMark.data(), kImageMark.size()) != 0) return CUDA_ERROR_INVALID_IMAGE;
  const std::string_view text = image + kImageMark.size();
  const int target = std::atoi(&text[text.find('_') + 1]);
  // Machine code serves one major version, and PTX all later ones too.
  if (target > architecture() || (text.starts_with("sm_") && target / 10 != architecture() / 10)) {
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  module.name = add_source(text.substr(text.find('\n') + 1));
  return CUDA_SUCCESS;
}

/// Fatbins are compressed, so this compares one with what nvcc made of the kernel's file.
bool holds(std::string_view fatbin, const HostKernel& kernel) {
  const auto name = std::filesystem::path(kernel.entry.file).filename().replace_extension("fatbin");
  std::string made(fatbin.size(), '\0');
  return std::ifstream(kFatbins / name).read(made.data(), std::ssize(made)) && made == fatbin;
}

bool is_valid(Triple blocks, Triple threads) {
  const auto within = [](Triple size, Triple most) {
    return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
  };
  return within(blocks, {0x7FFFFFFF, 65535, 65535}) && within(threads, {kMaxThreads, kMaxThreads, 64}) &&
         threads.x * threads.y * threads.z <= kMaxThreads;
}

}  // namespace
}  // namespace spool::simulator

using namespace spool::simulator;

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return enter(__func__, kNoCapture, [&] {
    CUmod_st module{current_context()};
    if (const CUresult status = read_image(static_cast<const char*>(image), module)) return status;
    *handle = Handles<CUmod_st>::add(std::move(module));
    ++counters().live_modules;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return enter(__func__, kNoCapture, [&] {
    for (const auto& entry : Handles<CUmod_st>::here(module)->functions) Handles<CUfunc_st>::remove(entry.second);
    Handles<CUmod_st>::remove(module);
    --counters().live_modules;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return enter(__func__, kNoCapture, [&] {
    const std::shared_ptr<CUmod_st>& module = Handles<CUmod_st>::here(handle);
    if (!module->functions.contains(name)) {
      // Queued work may outlast the module, and still names its kernel.
      CUfunc_st found{module->context, module, &*lasting<std::set<std::string>>().insert(name).first};
      if (!module->fatbin.empty()) {
        found.kernel = find_kernel(module->name, name);
        if (!found.kernel || !holds(module->fatbin, *found.kernel)) return CUDA_ERROR_NOT_FOUND;
      }
      module->functions[name] = Handles<CUfunc_st>::add(std::move(found));
    }
    *function = module->functions[name];
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return enter(__func__, kNoCapture, [&] { Handles<CUfunc_st>::here(function); });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void** parameters, void** extra) {
  return enter(__func__, kContext, [&] {
    CUfunc_st& function = *Handles<CUfunc_st>::here(handle);
    const Triple blocks{blocks_x, blocks_y, blocks_z}, threads{threads_x, threads_y, threads_z};
    require(shared_bytes == 0 && parameters && !extra, "not-simulated", "dynamic shared memory, or `extra`");
    if (!is_valid(blocks, threads)) {
      invalidate_own_captures();
      return CUDA_ERROR_INVALID_VALUE;
    }
    if (!function.kernel) function.kernel = find_kernel(function.module.lock()->name, *function.name);
    if (!function.kernel) violation("kernel-name", "the source has no SPOOL_KERNEL named " + *function.name);
    require(function.kernel->entry.argument_bytes <= kMaxArgumentBytes, "launch", "the arguments are too large");

    // AddressSanitizer watches memcpy, and so catches a struct that is shorter than the kernel's.
    std::vector<std::byte> arguments(function.kernel->entry.argument_bytes);
    std::memcpy(arguments.data(), parameters[0], arguments.size());
    auto run = [module = function.module, kernel = *function.kernel, blocks, threads,
                arguments = std::move(arguments)] {
      require(!module.expired(), "module-unloaded", "its module was unloaded before it ran");
      run_grid(kernel, blocks, threads, arguments);
    };
    return submit(stream, {Work::kernel, function.name->c_str(), std::move(run)});
  });
}
