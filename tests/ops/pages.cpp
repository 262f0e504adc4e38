#include "pages.hpp"

#include <new>

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace spool::test {

#ifdef _WIN32

std::size_t page_bytes() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

std::shared_ptr<void> reserve_pages(std::size_t bytes) {
  void* pages = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS);
  if (!pages) throw std::bad_alloc();
  return {pages, [](void* start) { VirtualFree(start, 0, MEM_RELEASE); }};
}

void open_pages(void* start, std::size_t bytes, bool writable) {
  DWORD before = 0;
  VirtualProtect(start, bytes, writable ? PAGE_READWRITE : PAGE_READONLY, &before);
}

#else

std::size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

std::shared_ptr<void> reserve_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {pages, [bytes](void* start) { munmap(start, bytes); }};
}

void open_pages(void* start, std::size_t bytes, bool writable) {
  mprotect(start, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ);
}

#endif

}  // namespace spool::test
