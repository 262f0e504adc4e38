#include "native/executable_memory.hpp"

#include <asmjit/core.h>

#include <cstring>

namespace spool::detail::native {

std::shared_ptr<const std::byte> make_executable(std::span<const std::byte> code) {
  namespace pages = asmjit::VirtMem;
  const std::size_t size = code.size();
  void* start = nullptr;
  if (pages::alloc(&start, size, pages::MemoryFlags::kAccessRW) != asmjit::kErrorOk) throw std::bad_alloc();
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(start),
                                    [size](std::byte* own) { pages::release(own, size); });
  std::memcpy(start, code.data(), size);
  if (pages::protect(start, size, pages::MemoryFlags::kAccessRX) != asmjit::kErrorOk) return nullptr;
  pages::flushInstructionCache(start, size);
  return memory;
}

}  // namespace spool::detail::native
