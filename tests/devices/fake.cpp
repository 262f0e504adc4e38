#include "fake.hpp"

#include <doctest/doctest.h>

#include <cstring>
#include <mutex>
#include <spool/ops/pointwise.hpp>

#include "device/accelerator.hpp"
#include "dispatch/interpreter.hpp"
#include "kernel/loops.hpp"
#include "reduce/folding.hpp"
#include "vm/interpreter.hpp"

namespace spool::testing {
namespace fake {

using namespace detail;

constexpr std::align_val_t kDeviceAlignment{256};
// A device's number plus one goes here in each of its addresses: above any memory, and below the byte that ARM ignores.
constexpr int kTagShift = 52;
constexpr Fault kStrayAddress{"an address is not on the kernel's device"};

struct Books {
  std::mutex mutex;
  const FakeDevices* settings = nullptr;
  Traffic traffic;
  std::size_t live_bytes = 0;
} books;

void tally(int Traffic::*counter) {
  const std::lock_guard lock(books.mutex);
  ++(books.traffic.*counter);
}

/// A kernel with its addresses.
struct Work {
  std::function<Fault()> run;
  OriginPtr origin;
};

class FakeRecording final : public Recording {
 public:
  Fault replay() noexcept override {
    tally(&Traffic::replays);
    tally(&Traffic::waits);
    for (const Work& step : steps) {
      Fault fault = step.run();
      if (!fault.origin) fault.origin = step.origin.get();
      if (fault) return fault;
    }
    return {};
  }

  std::vector<Work> steps;
};

thread_local FakeRecording* recording = nullptr;

// Reductions are totalled in locals of the widest type, as a GPU's are.
ir::Function as_loops(const ir::FusedLoop& loop) {
  ir::Builder code({.widens = true, .in_process = true});
  std::vector<ir::Strided> operands;
  for (const ir::FusedLoop::Input& input : loop.inputs)
    operands.push_back({code.input(operands.size(), input.dtype), input.strides});
  ir::Arrays outputs;
  for (const ir::FusedLoop::Output& output : loop.outputs) {
    outputs.push_back(code.output(outputs.size(), output.dtype));
    const Shape& shape = output.fold ? output.kept : loop.shape;
    operands.push_back({output.fold ? code.local("totals", code.wide(output.dtype), product(shape)) : outputs.back(),
                        broadcast_strides(shape, contiguous_strides(shape), loop.shape)});
    if (output.fold) fill(operands.back().array, product(shape), identity_of(*output.fold));
  }
  walk(code, "i", loop.shape, operands, ir::LoopKind::sequential, [&](const ir::Arrays& at) {
    std::vector<ir::Value> elements;
    for (std::size_t i = 0; i < loop.inputs.size(); ++i) elements.push_back(*at[i]);
    const std::vector<ir::Value> results = loop.formula(code, elements);
    for (std::size_t j = 0; j < results.size(); ++j) {
      const ir::Reference target = *at[elements.size() + j];
      const std::optional<Fold> fold = loop.outputs[j].fold;
      target = fold ? fold_terms(*fold, target, code.widen(results[j])) : results[j];
    }
  });
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    if (loop.outputs[j].fold) copy(operands[loop.inputs.size() + j].array, outputs[j], product(loop.outputs[j].kept));
  }
  return std::move(code).finish("fused");
}

class FakeAccelerator final : public Accelerator {
 public:
  explicit FakeAccelerator(int index) : index_(index), tag_(static_cast<std::uintptr_t>(index + 1) << kTagShift) {}

  std::byte* allocate(std::size_t bytes) override {
    const std::lock_guard lock(books.mutex);
    if (bytes > books.settings->capacity || books.live_bytes > books.settings->capacity - bytes)
      throw OutOfMemory(text("out of memory: cannot allocate {} bytes on cuda:{}", bytes, index_));
    void* memory = std::memset(::operator new(bytes, kDeviceAlignment), 0xff, bytes);
    books.live_bytes += bytes;
    ++books.traffic.allocations;
    return flipped(memory);
  }

  void release(std::byte* memory, std::size_t bytes) noexcept override {
    const std::lock_guard lock(books.mutex);
    books.live_bytes -= bytes;
    ::operator delete(flipped(memory), kDeviceAlignment);
  }

  void trim() noexcept override { tally(&Traffic::trims); }

  void upload(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(flipped(to), from, bytes);
    const std::lock_guard lock(books.mutex);
    ++books.traffic.uploads;
    books.traffic.uploaded_bytes += bytes;
    books.traffic.largest_upload = std::max(books.traffic.largest_upload, bytes);
  }

  void download(void* to, const void* from, std::size_t bytes) override {
    synchronize();
    if (bytes > 0) std::memcpy(to, flipped(from), bytes);
    const std::lock_guard lock(books.mutex);
    ++books.traffic.downloads;
    books.traffic.downloaded_bytes += bytes;
  }

  void synchronize() override {
    tally(&Traffic::waits);
    if (const std::string complaint = take_complaint(); !complaint.empty()) throw Error(complaint);
  }

  Tensor cast(const Tensor& tensor, DType dtype) override {
    const EagerScope eagerly;
    return tensor_of(spool::cast(tensor, dtype));
  }

  std::optional<Kernel> bind(const Call& call, const Types& outputs) override {
    const bool is_users = call.op.execution.evaluate && !call.op.pointwise;
    if (!call.op.execution.bind || is_users || books.settings->refused.contains(call.op.name)) return std::nullopt;
    std::vector<bool> read;
    for (std::size_t i = 0; i < call.size(); ++i)
      read.push_back(!call.op.shape_only.has(i) && !call.op.shape_values.has(i));
    return adopted(call.op.execution.bind(call, outputs), read, outputs.size(), current_origin(call.op));
  }

  Kernel bind_copy(DType dtype, const Shape& shape, const Shape& from, const Shape& to) override {
    const auto run = [copy = StridedCopy(dtype, shape, from, to)](const Buffers& buffers) {
      copy(buffers.inputs[0], buffers.outputs[0]);
      return Fault();
    };
    return adopted({run}, {true}, 1, nullptr);
  }

  Kernel on_host(Kernel kernel, std::vector<std::size_t> inputs, std::vector<std::size_t> outputs) override {
    std::vector<bool> read;
    for (const std::size_t bytes : inputs) read.push_back(bytes > 0);
    std::vector<std::size_t> sizes = inputs;
    sizes.insert(sizes.end(), outputs.begin(), outputs.end());
    std::vector<Tensor> staged;
    std::vector<void*> addresses;
    for (const std::size_t bytes : sizes) {
      staged.push_back(detail::allocate(boolean, {static_cast<Dim>(bytes)}));
      addresses.push_back(elements<void>(staged.back()));
    }
    const Tensor scratch = detail::allocate(boolean, {static_cast<Dim>(kernel.scratch)});
    const auto run = [staged, addresses, scratch, kernel = std::move(kernel), count = inputs.size(),
                      mutex = std::make_shared<std::mutex>()](const Buffers& buffers) {
      tally(&Traffic::host_steps);
      const std::lock_guard lock(*mutex);
      for (std::size_t i = 0; i < count; ++i) {
        if (buffers.inputs[i]) std::memcpy(addresses[i], buffers.inputs[i], byte_size(staged[i]));
      }
      const Fault fault = kernel.run({addresses.data(), addresses.data() + count, elements<std::byte>(scratch)});
      for (std::size_t j = count; j < staged.size() && !fault; ++j)
        std::memcpy(buffers.outputs[j - count], addresses[j], byte_size(staged[j]));
      return fault;
    };
    return adopted({run}, read, outputs.size(), context.origin ? *context.origin : nullptr);
  }

  Kernel fuse(const ir::FusedLoop& loop) override {
    return adopted(vm::interpret(as_loops(loop)), std::vector<bool>(loop.inputs.size(), true), loop.outputs.size(),
                   *context.origin);
  }

  std::optional<Kernel> bind_grid(const ir::Function&) override { return std::nullopt; }

  bool fuses_reductions() const override { return books.settings->fuses_reductions; }

  std::unique_ptr<Recording> record(const std::function<Fault()>& work, std::unique_ptr<Recording> stale) override {
    tally(&Traffic::recordings);
    if (stale) tally(&Traffic::rerecordings);
    auto result = std::make_unique<FakeRecording>();
    const Scoped scope(recording, result.get());
    if (const Fault fault = work()) fail("cannot record on cuda:{}: {}", index_, describe(fault));
    return result;
  }

  std::string take_complaint() {
    const std::lock_guard lock(books.mutex);
    return std::exchange(complaint_, {});
  }

 private:
  // From a device's address to the real one, and back.
  std::byte* flipped(const void* address) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) ^ tag_);
  }

  bool is_own(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) >> kTagShift == tag_ >> kTagShift;
  }

  // A CPU kernel as one of this device's. `used` says which inputs it reads.
  Kernel adopted(Kernel kernel, std::vector<bool> used, std::size_t outputs, const OriginPtr& origin) {
    const std::size_t inputs = used.size();
    used.resize(inputs + outputs, true);
    used.push_back(kernel.scratch > 0);
    const auto shared = std::make_shared<const Kernel>(std::move(kernel));
    const auto run = [this, shared, used, inputs, origin](const Buffers& buffers) -> Fault {
      if (books.settings->launches_fail) return {"the launch failed"};
      std::vector<void*> real(used.size());
      for (std::size_t i = 0; i < used.size(); ++i) {
        if (!used[i]) continue;
        void* address = i < inputs            ? buffers.inputs[i]
                        : i + 1 < used.size() ? buffers.outputs[i - inputs]
                                              : buffers.scratch;
        if (!is_own(address)) return kStrayAddress;
        real[i] = flipped(address);
      }
      const auto work = [shared, real, inputs] {
        return shared->run({real.data(), real.data() + inputs, static_cast<std::byte*>(real.back())});
      };
      enqueue({work, origin});
      return {};
    };
    return {run, shared->scratch};
  }

  void enqueue(Work work) {
    if (recording) return recording->steps.push_back(std::move(work));
    tally(&Traffic::launches);
    const Fault fault = work.run();
    const Origin* origin = fault.origin ? fault.origin : work.origin.get();
    const std::lock_guard lock(books.mutex);
    if (fault && complaint_.empty()) complaint_ = (origin ? describe(*origin) + ": " : "") + describe(fault);
  }

  int index_;
  std::uintptr_t tag_;
  std::string complaint_;
};

FakeAccelerator accelerators[] = {FakeAccelerator(0), FakeAccelerator(1)};

Accelerator& open(int index) {
  if (index >= std::ssize(accelerators)) fail("cannot use cuda:{}: there are {} GPUs", index, std::ssize(accelerators));
  return accelerators[index];
}

constexpr AcceleratorSource kSource{[]() noexcept { return static_cast<int>(std::ssize(accelerators)); }, open};

}  // namespace fake

FakeDevices::FakeDevices() {
  fake::books.settings = this;
  fake::books.live_bytes = 0;
  traffic();
  detail::substitute_accelerators(&fake::kSource);
  set_device_notice_handler([this](std::string_view notice) {
    const std::lock_guard lock(fake::books.mutex);
    notices.emplace_back(notice);
  });
}

FakeDevices::~FakeDevices() {
  CHECK(live_bytes() == 0);
  for (fake::FakeAccelerator& each : fake::accelerators) CHECK(each.take_complaint() == "");
  set_device_notice_handler({});
  detail::substitute_accelerators(nullptr);
}

Traffic FakeDevices::traffic() const {
  const std::lock_guard lock(fake::books.mutex);
  return std::exchange(fake::books.traffic, {});
}

std::size_t FakeDevices::live_bytes() const {
  const std::lock_guard lock(fake::books.mutex);
  return fake::books.live_bytes;
}

}  // namespace spool::testing
