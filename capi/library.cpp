// The version, threads and memory.
#include <spool/allocator.hpp>
#include <spool/threads.hpp>

#include "boundary.hpp"

using namespace spool;
using namespace spool::capi;

const char* spool_version() { return SPOOL_RELEASE; }

int32_t spool_interface_version() { return SPOOL_INTERFACE_VERSION; }

spool_status spool_set_threads(int32_t count) {
  return guarded(__func__, [&] { set_threads(count); });
}

int32_t spool_threads() { return threads(); }

int32_t spool_available_cores() { return available_cores(); }

spool_status spool_set_allocator(spool_allocate_function allocate, spool_deallocate_function deallocate,
                                 void* context) {
  return guarded(__func__, [&] {
    if (!allocate != !deallocate) invalid(allocate ? "deallocate is null" : "allocate is null");
    set_allocator({allocate, deallocate, context});
  });
}

void spool_release_cached_memory() { release_cached_memory(); }
