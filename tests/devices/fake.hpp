// Two pretend GPUs behind the accelerator seam, for the default build.
//
// Their addresses point nowhere, so the host crashes if it reads one. Their kernels are the CPU's, which refuse any
// address that is not the device's own. Work runs at once, but bad data is only reported at the next wait.
#pragma once

#include <set>
#include <spool/device.hpp>
#include <string>
#include <vector>

namespace spool::testing {

/// What both devices have been asked to do.
struct Traffic {
  int uploads = 0;
  std::size_t uploaded_bytes = 0;
  std::size_t largest_upload = 0;
  int downloads = 0;
  std::size_t downloaded_bytes = 0;
  /// Downloads, calls of synchronize(), and replays.
  int waits = 0;
  /// Kernels that were run outside any recording.
  int launches = 0;
  int allocations = 0;
  int trims = 0;
  /// Calls of record(), and those of them that were given a stale recording.
  int recordings = 0;
  int rerecordings = 0;
  int replays = 0;
  /// Runs of kernels from on_host().
  int host_steps = 0;
};

/// While this lives, cuda:0 and cuda:1 are fakes, and notices are collected. Its end checks that they hold no memory.
class FakeDevices {
 public:
  FakeDevices();
  FakeDevices(const FakeDevices&) = delete;
  FakeDevices& operator=(const FakeDevices&) = delete;
  ~FakeDevices();

  const Device cpu = Device(), gpu = Device::cuda(0), other = Device::cuda(1);

  /// What has happened since the last call.
  Traffic traffic() const;
  /// The memory that is allocated on both.
  std::size_t live_bytes() const;

  /// The operators that have no kernel. Nor have users' own.
  std::set<std::string> refused = {"Cholesky", "Cofactor",    "Det", "Eigh",           "Fft", "LogDet", "Qr",
                                   "Solve",    "SparseSolve", "Svd", "TriangularSolve"};
  bool fuses_reductions = true;
  /// An allocation that would take live_bytes() past this throws OutOfMemory.
  std::size_t capacity = ~std::size_t{0};
  /// Whether every launch, eager or recorded, fails.
  bool launches_fail = false;
  std::vector<std::string> notices;
};

}  // namespace spool::testing
