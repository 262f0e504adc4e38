// The back end of a build without CUDA, which has no GPUs.
#include "devices.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

const AcceleratorSource& built_in_accelerators() {
  static constexpr AcceleratorSource kNone{
      .count = []() noexcept { return 0; },
      .open = [](int index) -> Accelerator& {
        fail("cuda:{} cannot be used: spool was built without CUDA. Build it with -DSPOOL_CUDA=ON", index);
      }};
  return kNone;
}

}  // namespace spool::detail
