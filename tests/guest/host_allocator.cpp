#include <future>
#include <mutex>
#include <thread>

#include "runtime/platform.hpp"
#include "workout.hpp"

namespace spool::testing {
namespace {

// An allocator that knows what it has lent. In the end, it must have had all of it back, and nothing else.
class Ledger {
 public:
  Ledger() { install(); }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() {
    set_allocator({});
    CHECK(held() == 0);
    CHECK(strangers_ == 0);
  }

  void install() { set_allocator({lend, take_back, this}); }
  std::size_t held() const { return held_; }
  std::size_t loans() const { return loans_; }

  std::size_t max_bytes = SIZE_MAX;
  std::size_t max_loans = SIZE_MAX;

 private:
  static void* lend(void* context, std::size_t bytes, std::size_t alignment) {
    Ledger& self = *static_cast<Ledger*>(context);
    const std::lock_guard lock(self.mutex_);
    if (bytes > self.max_bytes - self.held_ || self.loans_ >= self.max_loans) return nullptr;
    void* memory = ::operator new(bytes, std::align_val_t(alignment));
    self.lent_[memory] = {bytes, alignment};
    self.held_ += bytes;
    ++self.loans_;
    return memory;
  }

  static void take_back(void* context, void* memory, std::size_t bytes, std::size_t alignment) {
    Ledger& self = *static_cast<Ledger*>(context);
    const std::lock_guard lock(self.mutex_);
    const auto loan = self.lent_.extract(memory);
    self.strangers_ += !loan || loan.mapped() != std::pair(bytes, alignment) ? 1 : 0;
    self.held_ -= bytes;
    ::operator delete(memory, std::align_val_t(alignment));
  }

  std::mutex mutex_;
  std::map<void*, std::pair<std::size_t, std::size_t>> lent_;
  std::atomic<std::size_t> held_ = 0, loans_ = 0, strangers_ = 0;
};

double slope_of_chain(int steps) {
  Tape tape;
  const Real x = tape.watch(Real(1));
  Real y = x;
  for (int step = 0; step < steps; ++step) y += x;
  return tape.gradient(y, x).value();
}

TEST_CASE_FIXTURE(Scratch, "a workout gives the same results on the host's allocator, and returns all that it took") {
  const std::string expected = workout(*this);
  const Ledger ledger;
  CHECK(workout(*this) == expected);
  CHECK(ledger.loans() > 0);
  release_cached_memory();
  CHECK(ledger.held() == 0);
}

TEST_CASE("tensors, workspaces and scalar tapes come from the host's allocator") {
  const Plan plan = compile(trace([](const Var& x) { return sum(matmul(x, x)); }, {{"x", float32, {100, 100}}}));
  const Ledger ledger;
  SUBCASE("a tensor") {
    const Tensor x = zeros({1000});
    CHECK(ledger.held() >= 4000);
  }
  SUBCASE("a workspace") {
    Workspace first(plan);
    const Workspace moved = std::move(first);
    CHECK(ledger.held() >= plan.workspace_bytes());
  }
  SUBCASE("a scalar tape, which is kept for the next") {
    CHECK(slope_of_chain(100'000) == 100'001);
    CHECK(ledger.held() >= 2 * 100'000 * sizeof(double));
  }
  SUBCASE("a kernel's scratch") {
    const Var x = ones({300, 300});
    const std::size_t before = ledger.loans();
    CHECK(matmul(x, x).value().at({0, 0}) == 300);
    CHECK(ledger.loans() >= before + 2);
  }
}

TEST_CASE("a steady loop stops asking" * doctest::skip(detail::kAddressSanitizer)) {
  const Ledger ledger;
  const auto step = [] { return grad([](const Var& x) { return sum(sin(x)); })(ones({500})), slope_of_chain(10); };
  step();
  const std::size_t loans = ledger.loans();
  step();
  CHECK(ledger.loans() == loans);
}

TEST_CASE("memory goes back to the allocator that gave it, from any thread") {
  Tensor from_default = zeros({100});
  Ledger first;
  Tensor early = zeros({100}), for_another_thread = zeros({100});
  const Ledger second;
  const std::size_t each = first.held() / 2;
  const Tensor late = zeros({100});
  from_default = early = {};
  CHECK(first.held() == each);
  std::thread([&] { for_another_thread = zeros({100}); }).join();
  CHECK(first.held() == 0);
  CHECK(second.held() == 2 * each);
  for_another_thread = {};
}

TEST_CASE("a thread's cache follows a change of allocator, and empties when the thread ends") {
  Ledger first, second;
  first.install();
  std::promise<void> cached, changed;
  std::thread other([&] {
    zeros({100});
    cached.set_value();
    changed.get_future().wait();
    zeros({100});
    slope_of_chain(10);
  });
  cached.get_future().wait();
  second.install();
  changed.set_value();
  other.join();
  CHECK(first.loans() == 1);
  CHECK(second.loans() > 1);
  CHECK(first.held() + second.held() == 0);
}

TEST_CASE("a refusal is an Error, wherever it falls, and leaks nothing") {
  const Function loss = [](const Var& x) { return sum(tanh(matmul(x, x))); };
  const auto work = [&] {
    const Var x = ones({20, 20}, float64) / 20;
    const Workspace workspace(compile(trace(loss, {{"x", float64, {20, 20}}})));
    return sum(compile(grad(loss))(x) + grad(loss)(x)).item() + slope_of_chain(5000);
  };
  const double expected = work();
  std::size_t refusals = 0;
  for (bool refused = true; refused;) {
    Ledger ledger;
    ledger.max_loans = refusals;
    try {
      CHECK(work() == expected);
      refused = false;
    } catch (const OutOfMemory& error) {
      REQUIRE(contains(error.what(), "out of memory: cannot allocate"));
      ++refusals;
    }
  }
  CHECK(refusals > 10);
}

TEST_CASE("cached memory is given back before a refusal counts") {
  Ledger ledger;
  ledger.max_bytes = 1'500'000;
  zeros({250'000});
  CHECK(zeros({170'000}).size() == 170'000);
  CHECK_REFUSES(zeros({400'000}), "out of memory");
}

TEST_CASE("an allocator that is incomplete, throws or misaligns is reported") {
  const auto keep = [](void*, void*, std::size_t, std::size_t) {};
  CHECK_REFUSES(set_allocator({.deallocate = keep}), "both");
  set_allocator({[](void*, std::size_t, std::size_t) -> void* { throw std::bad_alloc(); }, keep});
  CHECK_REFUSES(zeros({1}), "out of memory");
  alignas(64) char memory[512];
  set_allocator({[](void* context, std::size_t, std::size_t) { return context; }, keep, memory + 8});
  CHECK_REFUSES(zeros({1}), "not aligned to 64");
  set_allocator({});
}

}  // namespace
}  // namespace spool::testing
