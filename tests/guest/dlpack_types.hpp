// DLPack's own structs, where its header is installed.
#pragma once

#include <cstdint>

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#define SPOOL_TEST_DLPACK

#ifndef DLPACK_MAJOR_VERSION
// A header from before 1.0 lacks this.
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif
#endif
