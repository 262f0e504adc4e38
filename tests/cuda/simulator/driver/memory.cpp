// Pools, pinned memory, copies and fills. The calls that use stream 0 or managed memory are left out on purpose.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "heap.hpp"

struct CUmemPoolHandle_st {
  CUcontext context;
  cuuint64_t threshold = 0, used = 0, reserved = 0;
};

namespace spool::simulator {
namespace {

// Memory that is freed in a queue is not reused until the queue has run, which it does once there is this much.
constexpr std::size_t kMaxPendingBytes = 256 << 20;
std::size_t pending_bytes = 0;

struct Pinned {
  Span span;
  CUcontext context;
  bool is_portable;
  /// How often queued work has written it.
  std::int64_t writes = 0;
};
auto& pinned_blocks() { return lasting<std::map<std::uintptr_t, Pinned, std::greater<>>>(); }

Pinned* pinned_at(std::uintptr_t address, std::size_t bytes) {
  const auto found = pinned_blocks().lower_bound(address);
  if (found == pinned_blocks().end() || !found->second.span.holds(address)) return nullptr;
  require(found->second.span.holds(address + bytes - 1), "bounds", "it goes past the end of pinned memory");
  return &found->second;
}

void* as_pointer(std::uintptr_t address) { return std::bit_cast<void*>(address); }
std::uintptr_t as_number(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

/// What can be known at the call. The rest is checked when the work runs.
void require_operand(std::uintptr_t address, std::size_t bytes, bool on_device) {
  require(bytes > 0, "empty-work", "it is given no bytes");
  if (on_device) {
    const Allocation* allocation = allocation_at(address);
    require(is_device_address(address), "host-pointer", "an operand is not device memory");
    require(allocation && !allocation->is_released, "bounds", "an operand is in no live allocation");
  } else {
    const Pinned* pinned = pinned_at(address, bytes);
    require(pinned, "pageable-copy", "the host's side of a copy is not pinned");
    require(pinned->is_portable || pinned->context == current_context(), "pageable-copy",
            "it is pinned for another device");
  }
}

void* operand(std::uintptr_t address, std::size_t bytes, Access access) {
  require(touch_device(address, bytes, access) || touch_pinned(address, bytes, access), "pinned-freed",
          "pinned memory was freed before a copy ran");
  return as_pointer(address);
}

/// A check, for when an upload runs, that the program has left its source alone since now.
std::function<void()> watch_source(std::uintptr_t from, std::size_t bytes) {
  const auto digest = [=] { return std::hash<std::string_view>()({static_cast<char*>(as_pointer(from)), bytes}); };
  const auto queued_writes = [=] { return pinned_at(from, bytes)->writes + counters().host_functions_run; };
  return [=, old_digest = digest(), old_writes = queued_writes()] {
    require(queued_writes() != old_writes || digest() == old_digest, "pinned-changed",
            "the source was changed before the copy ran");
  };
}

CUresult submit_copy(const char* call, Work::Kind kind, std::uintptr_t to, std::uintptr_t from, std::size_t bytes,
                     CUstream stream) {
  return enter(call, kContext, [&] {
    require_operand(to, bytes, kind != Work::download);
    require_operand(from, bytes, kind != Work::upload);
    require(to + bytes <= from || from + bytes <= to, "overlap", "the two sides of a copy overlap");
    const auto check = kind == Work::upload && !is_capturing(stream) ? watch_source(from, bytes) : [] {};
    const auto run = [=] {
      const void* source = operand(from, bytes, Access::read);
      check();
      std::memcpy(operand(to, bytes, Access::write), source, bytes);
      if (kind == Work::upload) counters().bytes_uploaded += static_cast<std::int64_t>(bytes);
      if (kind == Work::download) counters().bytes_downloaded += static_cast<std::int64_t>(bytes);
    };
    return submit(stream, {kind, call, run});
  });
}

template <class T>
CUresult submit_fill(const char* call, CUdeviceptr to, T value, std::size_t count, CUstream stream) {
  return enter(call, kContext, [&] {
    require_operand(to, count, true);
    return submit(stream, {Work::fill, call, [=] { std::fill_n(writable<T>(as_pointer(to), count), count, value); }});
  });
}

cuuint64_t& attribute_of(CUmemoryPool handle, CUmemPool_attribute attribute) {
  CUmemPoolHandle_st& pool = *Handles<CUmemPoolHandle_st>::anywhere(handle);
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return pool.threshold;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return pool.used;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return pool.reserved;
    default: violation("not-simulated", fmt::format("pool attribute {}", static_cast<int>(attribute)));
  }
}

void account(const Allocation& allocation, std::int64_t sign) {
  const std::int64_t bytes = sign * static_cast<std::int64_t>(allocation.span.bytes);
  counters().live_bytes += bytes;
  allocation.context->used_bytes += bytes;
  allocation.pool->used += bytes;
  allocation.pool->reserved = std::max(allocation.pool->reserved, allocation.pool->used);
}

std::size_t free_bytes() { return std::max<std::int64_t>(memory_of_a_device() - current_context()->used_bytes, 0); }

}  // namespace

bool touch_pinned(std::uintptr_t address, std::size_t bytes, Access access) {
  Pinned* pinned = pinned_at(address, bytes);
  if (pinned && access != Access::read) ++pinned->writes;
  return pinned != nullptr;
}

}  // namespace spool::simulator

using namespace spool::simulator;

// Pools

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* wanted) {
  return enter(__func__, kStarted, [&] {
    if (setting("POOLS", 1) == 0) return CUDA_ERROR_NOT_SUPPORTED;
    require(wanted->allocType == CU_MEM_ALLOCATION_TYPE_PINNED && wanted->handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
                wanted->location.type == CU_MEM_LOCATION_TYPE_DEVICE && context_of(wanted->location.id) &&
                !wanted->win32SecurityAttributes && wanted->maxSize == 0 && wanted->usage == 0 &&
                std::ranges::none_of(wanted->reserved, std::identity()),
            "pool", "these are not the properties of a plain pool on a device");
    *pool = Handles<CUmemPoolHandle_st>::add({context_of(wanted->location.id)});
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return enter(__func__, kContext, [&] {
    require(Handles<CUmemPoolHandle_st>::here(pool)->used == 0, "pool", "it has live allocations");
    Handles<CUmemPoolHandle_st>::remove(pool);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return enter(__func__, kStarted, [&] {
    require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, "not-simulated", "only the threshold can be set");
    std::memcpy(&attribute_of(pool, attribute), value, sizeof(cuuint64_t));
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return enter(__func__, kStarted, [&] { std::memcpy(value, &attribute_of(pool, attribute), sizeof(cuuint64_t)); });
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t keep) {
  return enter(__func__, kNoCapture, [&] {
    CUmemPoolHandle_st& pool = *Handles<CUmemPoolHandle_st>::here(handle);
    pool.reserved = std::clamp<cuuint64_t>(keep, pool.used, pool.reserved);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return enter(__func__, kContext, [&] {
    *free = free_bytes();
    *total = memory_of_a_device();
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  return enter(__func__, kNoCapture, [&] {
    require(bytes > 0, "empty-work", "it is asked for no bytes");
    const Clock& clock = Handles<CUstream_st>::here(stream)->clock;
    if (pending_bytes > kMaxPendingBytes) run_until(clock);
    Allocation* allocation = bytes <= free_bytes() ? reserve(bytes) : nullptr;
    if (!allocation) return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->context = current_context();
    allocation->pool = Handles<CUmemPoolHandle_st>::here(pool).get();
    account(*allocation, 1);
    ++counters().allocations;
    void* memory = as_pointer(allocation->span.begin);
    submit(stream, {Work::allocation, "an allocation", [=] { poison(writable<char>(memory, bytes), bytes); }});
    allocation->writes = allocation->uses = {{stream, clock.at(stream)}};
    *address = allocation->span.begin;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return enter(__func__, kNoCapture, [&] {
    Allocation* allocation = allocation_at(address);
    require(allocation && allocation->span.begin == address && !std::exchange(allocation->is_released, true), "free",
            "the address is not that of a live allocation");
    require(allocation->context == current_context(), "other-device", "the memory is of another device");
    account(*allocation, -1);
    pending_bytes += allocation->span.bytes;
    const auto run = [allocation] {
      require(covers(*running.clock, allocation->uses), "stream-order", "nothing orders it after another stream's use");
      pending_bytes -= allocation->span.bytes;
      retire(allocation);
    };
    return submit(stream, {Work::allocation, "cuMemFreeAsync", run});
  });
}

// Pinned memory

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  return enter(__func__, kNoCapture, [&] {
    require(bytes > 0, "empty-work", "it is asked for no bytes");
    require((flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)) == 0, "not-simulated", "flags");
    if (posix_memalign(memory, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
    poison(*memory, bytes);
    const bool is_portable = (flags & CU_MEMHOSTALLOC_PORTABLE) != 0;
    pinned_blocks()[as_number(*memory)] = {{as_number(*memory), bytes}, current_context(), is_portable};
    ++counters().pinned_allocations;
    counters().live_pinned_bytes += static_cast<std::int64_t>(bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* memory) {
  return enter(__func__, kNoCapture, [&] {
    const auto node = pinned_blocks().extract(as_number(memory));
    require(!node.empty(), "free", "the address is not that of pinned memory");
    counters().live_pinned_bytes -= static_cast<std::int64_t>(node.mapped().span.bytes);
    std::free(memory);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned flags) {
  return enter(__func__, kContext, [&] {
    require(flags == 0 && pinned_at(as_number(memory), 1), "host-pointer", "the memory is not pinned");
    *address = as_number(memory);
  });
}

// Copies and fills

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return submit_copy(__func__, Work::upload, to, as_number(from), bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return submit_copy(__func__, Work::download, as_number(to), from, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return submit_copy(__func__, Work::copy, to, from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return submit_fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return submit_fill(__func__, to, value, count, stream);
}
