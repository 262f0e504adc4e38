// Memory from the C library, for tests that replace operator new.
#pragma once

#include <cstdlib>

namespace spool::testing {

#ifdef _WIN32
inline void* allocate_aligned(std::size_t bytes, std::size_t alignment) { return _aligned_malloc(bytes, alignment); }
inline void free_aligned(void* memory) { _aligned_free(memory); }
#else
inline void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}
inline void free_aligned(void* memory) { std::free(memory); }
#endif

}  // namespace spool::testing
