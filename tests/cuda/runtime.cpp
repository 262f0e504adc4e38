// The GPU runtime through the Accelerator's own interface. start.sh covers the ways in which it fails to start.
#include <atomic>
#include <numeric>
#include <spool/spool.hpp>
#include <thread>

#include "core/builtins.hpp"
#include "device.hpp"
#include "devices.hpp"
#include "engine/expect.hpp"
#include "op/registry.hpp"
#include "runtime/driver.hpp"
#include "runtime/transfers.hpp"
#include "simulator/image.hpp"

namespace spool::test::runtime {
namespace {

using detail::Buffers;
using detail::Fault;
using detail::Kernel;
using detail::cuda::Transfers;
using Numbers = std::vector<std::int64_t>;

detail::Accelerator& target() { return detail::accelerator(gpu()); }

/// Integers on the device.
class Block {
 public:
  explicit Block(const Numbers& values) : bytes_(values.size() * 8), memory_(target().allocate(bytes_)) {
    write(values);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { target().release(memory_, bytes_); }

  void* data() const { return memory_; }
  void write(const Numbers& values) const { target().upload(memory_, values.data(), bytes_); }
  Numbers read() const {
    Numbers values(bytes_ / 8);
    target().download(values.data(), memory_, bytes_);
    return values;
  }

 private:
  std::size_t bytes_;
  std::byte* memory_;
};

Numbers counting(std::size_t count, std::int64_t first = 0) {
  Numbers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Fault launch(const Kernel& kernel, const Block& from, const Block& to) {
  void *input = from.data(), *output = to.data();
  return kernel.run({&input, &output, nullptr});
}

Kernel copy_of_three() { return target().bind_copy(int64, {3}, {1}, {1}); }

/// Doubles three numbers on the host, by way of its scratch, and refuses a negative one.
Kernel doubling(int& runs) {
  const auto run = [&runs](const Buffers& buffers) -> Fault {
    ++runs;
    auto* twice = buffers.temporary<std::int64_t>();
    for (int i = 0; i < 3; ++i) {
      const std::int64_t value = buffers.in<std::int64_t>(0)[i];
      if (value < 0) return {"element {} is {}", i, value};
      twice[i] = 2 * value;
    }
    std::copy_n(twice, 3, buffers.out<std::int64_t>());
    return {};
  };
  return target().on_host({run, 24}, {24}, {24});
}

std::unique_ptr<detail::Recording> recorded_copy(const Block& from, const Block& to,
                                                 std::unique_ptr<detail::Recording> stale = nullptr) {
  const Kernel copy = copy_of_three();
  return target().record([&] { return launch(copy, from, to); }, std::move(stale));
}

void check_still_works() {
  const Block from({1, 2, 3}), to({0, 0, 0});
  CHECK_FALSE(recorded_copy(from, to)->replay());
  CHECK(to.read() == Numbers{1, 2, 3});
}

Var on_the_gpu(const Numbers& values) { return Var(tensor(values)).to(gpu()); }

// It is made before the driver starts, and so is destroyed after the driver has gone.
Var outlives_the_driver;

}  // namespace

TEST_CASE("transfers of any size come back unchanged") {
  const std::size_t chunk = Transfers::kChunkBytes / 8, landing = Transfers::kDownloadBytes / 8;
  for (const std::size_t count : {std::size_t{0}, std::size_t{1}, chunk - 1, chunk + 1, landing, landing + 1,
                                  (Transfers::kChunks + 1) * chunk + 5}) {
    INFO(count);
    const Numbers values = counting(count, 7);
    const Block block(values);
    CHECK(reinterpret_cast<std::uintptr_t>(block.data()) % 256 == 0);
    CHECK(block.data() != nullptr);
    CHECK((block.read() == values));
  }
}

TEST_CASE("uploads wait only for a full ring, and a small download waits once" * needs_simulator()) {
  const Block block({0, 0, 0});
  const Numbers large = counting(Transfers::kChunks * Transfers::kChunkBytes / 8);
  target().synchronize();
  const Simulation simulation;
  for (std::int64_t i = 0; i < 1000; ++i) block.write({i, i, i});
  CHECK(simulation.count(&Counters::waits) == 0);
  CHECK(block.read() == Numbers{999, 999, 999});
  CHECK(simulation.count(&Counters::waits) == 1);

  const Block first(large), second(large);
  CHECK(simulation.count(&Counters::waits) > 1);
  CHECK((first.read() == large));
  CHECK(simulation.count(&Counters::pinned_allocations) == 0);
}

TEST_CASE("memory that cannot be had is OutOfMemory, and the device goes on") {
  CHECK_THROWS_AS(target().allocate(std::size_t{1} << 50), OutOfMemory);
  CHECK_REFUSES(target().allocate(std::size_t{1} << 50), "cuda:0 is out of memory", "1125899906842624 bytes");
  check_still_works();
}

TEST_CASE("an allocation that fails is tried again after a trim" * needs_simulator()) {
  const Simulation simulation;
  const std::int64_t trims = simulation->calls("cuMemPoolTrimTo");
  simulation->fail("cuMemAllocFromPoolAsync", CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(Block({4, 5}).read() == Numbers{4, 5});
  CHECK(simulation->calls("cuMemPoolTrimTo") == trims + 1);

  simulation->fail("cuMemAllocFromPoolAsync", CUDA_ERROR_OUT_OF_MEMORY, 0, 2);
  CHECK_THROWS_AS(target().allocate(8), OutOfMemory);
  CHECK(simulation.count(&Counters::live_bytes) == 0);
}

TEST_CASE("pinned memory is reused until a trim" * needs_simulator()) {
  target().trim();
  const Simulation simulation;
  int runs = 0;
  for (int i = 0; i < 5; ++i) doubling(runs);
  CHECK(simulation.count(&Counters::pinned_allocations) == 1);
  target().trim();
  CHECK(simulation.count(&Counters::live_pinned_bytes) == 0);

  simulation->fail("cuMemHostAlloc", CUDA_ERROR_OUT_OF_MEMORY);
  CHECK_THROWS_AS(doubling(runs), OutOfMemory);
}

TEST_CASE("a launch that fails names the operator and the cause" * needs_simulator()) {
  const Var x = on_the_gpu({1, 2, 3});
  const Simulation simulation;
  simulation->fail("cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  CHECK_REFUSES(x * x, "Mul", "cuda:0 could not launch a kernel", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
  simulation->fail("cuLaunchKernel", 998);
  CHECK_REFUSES(x * x, "Mul", "CUDA error 998");
  CHECK((x * x).value().to_vector<std::int64_t>() == Numbers{1, 4, 9});
}

TEST_CASE("after a kernel crashes, every use says that the device is lost" * needs_simulator()) {
  const Block from({1, 2, 3}), to({0, 0, 0});
  const auto recording = recorded_copy(from, to);
  target().synchronize();
  const Simulation simulation;
  simulation->fail("kernel", CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK_FALSE(launch(copy_of_three(), from, to));
  const char* lost = "cuda:0 has failed, and is unusable until the process ends";
  CHECK_REFUSES(target().synchronize(), lost, "CUDA_ERROR_ILLEGAL_ADDRESS");
  CHECK_REFUSES(target().allocate(8), lost);
  CHECK_REFUSES(from.write({1, 2, 3}), lost);
  CHECK_REFUSES(from.read(), lost);
  CHECK_REFUSES(recorded_copy(from, to), lost);
  const Fault fault = recording->replay();
  REQUIRE(fault);
  CHECK(describe(fault).starts_with(lost));
}

TEST_CASE("bad data in an eager kernel is reported once, at the next wait") {
  const Var x = on_the_gpu({10, 20, 30});
  gather_elements(x, on_the_gpu({5}));
  gather_elements(x, on_the_gpu({6}));
  CHECK_REFUSES(gpu().synchronize(), "GatherElements", "index 5");
  CHECK_NOTHROW(gpu().synchronize());
  CHECK(gather_elements(x, on_the_gpu({2})).value().to_vector<std::int64_t>() == Numbers{30});
}

TEST_CASE("a fault's code goes by what its origin says") {
  const auto code = [](const char* pattern, std::string_view op, std::int64_t node, const std::string& output) {
    const detail::Origin origin{detail::registry().find(op), node, output};
    return detail::cuda::fault_code(pattern, std::make_shared<const detail::Origin>(origin));
  };
  const std::string name(40, 'y');
  const unsigned first = code("bad {}", "Gather", 1, name);
  CHECK(first != 0);
  CHECK(code("bad {}", "Gather", 1, name) == first);
  CHECK(code("worse {}", "Gather", 1, name) != first);
  CHECK(code("bad {}", "Div", 1, name) != first);
  CHECK(code("bad {}", "Gather", 2, name) != first);
  CHECK(code("bad {}", "Gather", 1, "z") != first);
}

TEST_CASE("an eager loop adds no fault codes after its first pass") {
  const Var x = on_the_gpu({10, 20, 30}), index = on_the_gpu({1});
  const auto pass = [&] { gather_elements(x, index); };
  pass();
  const unsigned before = detail::cuda::fault_code("before the loop", nullptr);
  for (int i = 0; i < 50; ++i) pass();
  CHECK(detail::cuda::fault_code("after the loop", nullptr) == before + 1);
}

TEST_CASE("a recording runs nothing, and each replay reads its buffers afresh") {
  const Block from({1, 2, 3}), to({0, 0, 0});
  const auto recording = recorded_copy(from, to);
  CHECK(to.read() == Numbers{0, 0, 0});
  CHECK_FALSE(recording->replay());
  CHECK(to.read() == Numbers{1, 2, 3});
  from.write({4, 5, 6});
  CHECK_FALSE(recording->replay());
  CHECK(to.read() == Numbers{4, 5, 6});
  CHECK_FALSE(target().record([] { return Fault(); }, nullptr)->replay());
}

TEST_CASE("a replay is one launch and one wait" * needs_simulator()) {
  const Block from({1, 2, 3}), to({0, 0, 0});
  const auto recording = recorded_copy(from, to);
  const Simulation simulation;
  for (int i = 0; i < 3; ++i) CHECK_FALSE(recording->replay());
  CHECK(simulation.count(&Counters::graph_launches) == 3);
  CHECK(simulation.count(&Counters::waits) == 3);
  for (const auto none : {&Counters::launches, &Counters::allocations, &Counters::pinned_allocations})
    CHECK(simulation.count(none) == 0);
}

TEST_CASE("a stale recording takes new addresses, or other work") {
  const Block from({1, 2, 3}), first({0, 0, 0}), second({0, 0, 0});
  auto recording = recorded_copy(from, second, recorded_copy(from, first));
  CHECK_FALSE(recording->replay());
  CHECK(first.read() == Numbers{0, 0, 0});
  CHECK(second.read() == Numbers{1, 2, 3});

  int runs = 0;
  const Kernel twice = doubling(runs);
  for (const Block* to : {&first, &second}) {
    recording = target().record([&] { return launch(twice, from, *to); }, std::move(recording));
    CHECK_FALSE(recording->replay());
    CHECK(to->read() == Numbers{2, 4, 6});
  }
}

TEST_CASE("a stale recording is updated in place, and leaves nothing behind" * needs_simulator()) {
  const Block from({1, 2, 3}), first({0, 0, 0}), second({0, 0, 0});
  const Simulation simulation;
  recorded_copy(from, second, recorded_copy(from, first));
  CHECK(simulation.count(&Counters::instantiations) == 1);
  CHECK(simulation.count(&Counters::updates) == 1);
  CHECK(simulation.count(&Counters::live_graphs) == 0);
  CHECK(simulation.count(&Counters::live_bytes) == 0);
}

TEST_CASE("a recording that is given up leaves the device fit for the next") {
  CHECK_REFUSES(target().record([] { return Fault{"step {} cannot start", 4}; }, nullptr), "step 4 cannot start");
  CHECK_REFUSES(target().record([]() -> Fault { throw Error("given up"); }, nullptr), "given up");
  const auto nested = [] { return target().record([] { return Fault(); }, nullptr)->replay(); };
  CHECK_REFUSES(target().record(nested, nullptr), "within another");
  check_still_works();
}

TEST_CASE("any call that fails in a recording is an error, and leaks nothing" * needs_simulator()) {
  const Block from({1, 2, 3}), to({0, 0, 0});
  int runs = 0;
  const Kernel copy = copy_of_three(), twice = doubling(runs);
  const auto work = [&] {
    const Fault fault = launch(copy, from, to);
    return fault ? fault : launch(twice, from, to);
  };
  for (const std::string_view call :
       {"cuMemAllocFromPoolAsync", "cuMemsetD8Async", "cuStreamBeginCapture", "cuLaunchKernel", "cuMemcpyDtoHAsync",
        "cuLaunchHostFunc", "cuMemcpyHtoDAsync", "cuStreamEndCapture", "cuGraphInstantiateWithFlags"}) {
    INFO(call);
    const Simulation simulation;
    simulation->fail(call, CUDA_ERROR_UNKNOWN);
    CHECK_REFUSES(target().record(work, nullptr), "cuda:0 could not", "CUDA_ERROR_UNKNOWN");
    check_still_works();
    CHECK(simulation.count(&Counters::live_graphs) == 0);
    CHECK(simulation.count(&Counters::live_bytes) == 0);
  }
}

TEST_CASE("work for the host runs in its place in a recording, and its fault stops what follows") {
  const Block x({1, 2, 3}), a({0, 0, 0}), b({0, 0, 0}), y({0, 0, 0});
  int runs = 0;
  const Kernel copy = copy_of_three(), twice = doubling(runs);
  const auto work = [&] {
    for (const Fault& fault : {launch(copy, x, a), launch(twice, a, b), launch(twice, b, a), launch(copy, a, y)})
      CHECK_FALSE(fault);
    return Fault();
  };
  const auto recording = target().record(work, nullptr);
  CHECK(runs == 0);
  CHECK_FALSE(recording->replay());
  CHECK(y.read() == Numbers{4, 8, 12});
  CHECK(runs == 2);

  x.write({5, -6, 7});
  y.write({0, 0, 0});
  const Fault fault = recording->replay();
  REQUIRE(fault);
  CHECK(describe(fault) == "element 1 is -6");
  CHECK(y.read() == Numbers{0, 0, 0});
  CHECK(runs == 3);

  x.write({5, 6, 7});
  CHECK_FALSE(recording->replay());
  CHECK(y.read() == Numbers{20, 24, 28});
  CHECK(launch(twice, x, y));
}

TEST_CASE("a kernel's fault in a recording stops the host's work, and is that recording's alone") {
  const Block x({10, 20, 30}), index({0, 9, 1}), picked({0, 0, 0}), y({0, 0, 0});
  const Vars operands = {zeros({3}, int64), zeros({3}, int64)};
  const detail::Attrs attrs;
  const detail::Call call{*detail::registry().find("GatherElements"), operands, attrs};
  int runs = 0;
  const Kernel pick = target().bind(call, call.op.infer(call)).value(), twice = doubling(runs);
  REQUIRE(pick.scratch == 0);
  const auto work = [&] {
    void *inputs[] = {x.data(), index.data()}, *output = picked.data();
    const Fault fault = pick.run({inputs, &output, nullptr});
    return fault ? fault : launch(twice, picked, y);
  };
  const auto recording = target().record(work, nullptr);
  const Fault fault = recording->replay();
  REQUIRE(fault);
  CHECK(describe(fault).starts_with("index 9 is out of range"));
  REQUIRE(fault.origin);
  CHECK(describe(*fault.origin) == "GatherElements");
  CHECK(runs == 0);
  CHECK_NOTHROW(target().synchronize());

  index.write({0, 2, 1});
  CHECK_FALSE(recording->replay());
  CHECK(y.read() == Numbers{20, 60, 40});
}

TEST_CASE("threads upload, launch, record and replay at once") {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> team;
  for (std::int64_t member = 0; member < 4; ++member) {
    team.emplace_back([&wrong, member] {
      for (std::int64_t round = 0; round < 25; ++round) {
        const Numbers values = counting(3, 1000 * member + round);
        const Block from(values), middle({0, 0, 0}), to({0, 0, 0});
        if (launch(copy_of_three(), from, middle) || recorded_copy(middle, to)->replay() || to.read() != values)
          ++wrong;
      }
    });
  }
  team.clear();
  CHECK(wrong == 0);
}

TEST_CASE("a generated module goes with the last copy of its kernel, and a bad one is refused" * needs_simulator()) {
  detail::cuda::Gpu& device = detail::cuda::open_gpu(0);
  CHECK_REFUSES(built_in_kernel(device, "no_such_kernel"), "no GPU kernel named no_such_kernel");
  const Simulation simulation;
  CHECK_REFUSES(load_kernel(device, "not an image", "k"), "could not load kernels", "CUDA_ERROR_INVALID_IMAGE");
  {
    const auto kernel = load_kernel(device, std::string(simulator::kImageMark) + "compute_80\n", "k");
    CHECK(simulation.count(&Counters::live_modules) == 1);
  }
  CHECK(simulation.count(&Counters::live_modules) == 0);
}

TEST_CASE("a second GPU has a queue, memory and faults of its own" * needs_simulator()) {
  const Device other = Device::cuda(1);
  const Var x = on_the_gpu({10, 20, 30}).to(other);
  gather_elements(x, on_the_gpu({5}).to(other));
  CHECK_NOTHROW(gpu().synchronize());
  CHECK_REFUSES(other.synchronize(), "index 5");
  CHECK((x + x).value().to_vector<std::int64_t>() == Numbers{20, 40, 60});
  CHECK_REFUSES(Device::cuda(2).synchronize(), "cuda:2 cannot be used", "finds 2 GPUs");
}

TEST_CASE("a static tensor may stay on the device until the process ends") {
  outlives_the_driver = on_the_gpu({1, 2, 3});
  CHECK(outlives_the_driver.device() == gpu());
}

}  // namespace spool::test::runtime
