// The GPUs, as the rest of spool sees them.
#include <spool/ops/pointwise.hpp>

#include "devices.hpp"
#include "dispatch/interpreter.hpp"
#include "fusion/fusion.hpp"
#include "rules/rules.hpp"
#include "runtime/recording.hpp"
#include "runtime/state.hpp"

namespace spool::detail {
namespace cuda {
namespace {

class GpuAccelerator final : public Accelerator {
 public:
  explicit GpuAccelerator(int index) : gpu_(index) {}

  Gpu& started() {
    if (!started_) gpu_.start();
    started_ = true;
    return gpu_;
  }

  std::byte* allocate(std::size_t bytes) override { return gpu_.pool.allocate(bytes); }
  void release(std::byte* memory, std::size_t) noexcept override { gpu_.pool.release(memory); }
  void trim() noexcept override {
    gpu_.pool.trim();
    gpu_.pinned.trim();
  }

  void upload(void* to, const void* from, std::size_t bytes) override { gpu_.transfers.upload(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { gpu_.transfers.download(to, from, bytes); }
  void synchronize() override { download(nullptr, nullptr, 0); }

  Tensor cast(const Tensor& tensor, DType dtype) override {
    const EagerScope eagerly;
    return tensor_of(spool::cast(tensor, dtype));
  }

  std::optional<Kernel> bind(const Call& call, const Types& outputs) override { return bind_call(gpu_, call, outputs); }
  Kernel bind_copy(DType dtype, const Shape& shape, const Shape& from, const Shape& to) override {
    return cuda::bind_copy(gpu_, dtype, shape, from, to);
  }
  Kernel on_host(Kernel kernel, std::vector<std::size_t> inputs, std::vector<std::size_t> outputs) override {
    return cuda::on_host(gpu_, std::move(kernel), inputs, outputs);
  }
  Kernel fuse(const ir::FusedLoop& loop) override { return cuda::fuse(gpu_, loop); }
  bool fuses_reductions() const override { return true; }
  std::optional<Kernel> bind_grid(const ir::Function& function) override { return cuda::bind_grid(gpu_, function); }

  std::unique_ptr<Recording> record(const std::function<Fault()>& work, std::unique_ptr<Recording> stale) override {
    return cuda::record(gpu_, work, std::move(stale));
  }

 private:
  Gpu gpu_;
  bool started_ = false;
};

int count_gpus() noexcept {
  try {
    int count = 0;
    return driver().cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
  } catch (const std::exception&) {
    return 0;
  }
}

void require_gpu(int index) {
  try {
    driver();
  } catch (const Error& error) {
    fail("cuda:{} cannot be used: {}", index, error.what());
  }
  int count = 0;
  check(driver().cuDeviceGetCount(&count), index, "start");
  if (index < 0 || index >= count) {
    fail("cuda:{} cannot be used: the NVIDIA driver finds {} {}", index, count, count == 1 ? "GPU" : "GPUs");
  }
}

std::pair<Accelerator&, Gpu&> open_accelerator(int index) {
  struct Opened {
    std::mutex mutex;
    std::map<int, GpuAccelerator> accelerators;
  };
  static Opened& opened = *new Opened;
  require_gpu(index);
  const std::lock_guard lock(opened.mutex);
  GpuAccelerator& accelerator = opened.accelerators.try_emplace(index, index).first->second;
  return {accelerator, accelerator.started()};
}

}  // namespace

Gpu& open_gpu(int index) { return open_accelerator(index).second; }

}  // namespace cuda

const AcceleratorSource& built_in_accelerators() {
  static constexpr AcceleratorSource kGpus{
      .count = cuda::count_gpus, .open = [](int index) -> Accelerator& { return cuda::open_accelerator(index).first; }};
  return kGpus;
}

}  // namespace spool::detail
