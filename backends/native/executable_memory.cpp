#include "native/executable_memory.hpp"

#include <asmjit/core.h>

#include <cstring>

#ifdef __APPLE__
#include <TargetConditionals.h>
#endif

namespace spool::detail::native {
namespace {

namespace pages = asmjit::VirtMem;

std::shared_ptr<std::byte> allocate_pages(std::size_t size, pages::MemoryFlags flags) {
  void* start = nullptr;
  if (pages::alloc(&start, size, flags) != asmjit::kErrorOk) return nullptr;
  return {static_cast<std::byte*>(start), [size](std::byte* own) { pages::release(own, size); }};
}

}  // namespace

std::shared_ptr<const std::byte> make_executable(std::span<const std::byte> code) {
  using pages::MemoryFlags;
#ifndef __APPLE__
  std::shared_ptr<std::byte> memory = allocate_pages(code.size(), MemoryFlags::kAccessRW);
  if (!memory) throw std::bad_alloc();
  std::memcpy(memory.get(), code.data(), code.size());
  if (pages::protect(memory.get(), code.size(), MemoryFlags::kAccessRX) != asmjit::kErrorOk) return nullptr;
#else
  // iOS lets a page become executable, and then ends the process that runs it.
  if (!TARGET_OS_OSX) return nullptr;
  // macOS runs generated code only from MAP_JIT pages, which it refuses to a hardened process that lacks the
  // entitlement com.apple.security.cs.allow-jit. On Apple silicon each thread can either write or run those pages, and
  // switches.
  std::shared_ptr<std::byte> memory =
      allocate_pages(code.size(), MemoryFlags::kAccessRWX | MemoryFlags::kMMapEnableMapJit);
  if (!memory) return nullptr;
  pages::protectJitMemory(pages::ProtectJitAccess::kReadWrite);
  std::memcpy(memory.get(), code.data(), code.size());
  pages::protectJitMemory(pages::ProtectJitAccess::kReadExecute);
#endif
  pages::flushInstructionCache(memory.get(), code.size());
  return memory;
}

}  // namespace spool::detail::native
