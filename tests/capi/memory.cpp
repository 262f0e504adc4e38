// Runs that do not allocate, and allocations that fail.
#include <new>

#include "calls.hpp"
#include "support/aligned_memory.hpp"

using namespace spool::testing;

namespace {

constexpr long kNever = std::numeric_limits<long>::max();

// This thread's calls to operator new, and the run of them that is refused.
thread_local long requests = 0;
thread_local long first_refused = kNever;
thread_local long refusals = 0;

void* granted_or_null(std::size_t bytes, std::size_t alignment) noexcept {
  const long place = requests++ - first_refused;
  if (place >= 0 && place < refusals) return nullptr;
  return spool::testing::allocate_aligned(bytes, std::max(alignment, sizeof(void*)));
}

void* granted(std::size_t bytes, std::size_t alignment) {
  if (void* memory = granted_or_null(bytes, alignment)) return memory;
  throw std::bad_alloc();
}

// Makes `call` run out of memory at each of its allocations in turn: for good, and then for just that one, which it
// may get over.
void starve(const std::function<spool_status()>& call) {
  for (const long length : {kNever, 1L}) {
    refusals = length;
    for (long allowed = 0;; ++allowed) {
      spool_release_cached_memory();
      first_refused = requests + allowed;
      const spool_status status = call();
      if (std::exchange(first_refused, kNever) >= requests) {
        REQUIRE(succeeds(status));
        CHECK((allowed > 0 || length == 1));
        break;
      }
      if (status != SPOOL_OK) REQUIRE(gives(status, SPOOL_OUT_OF_MEMORY, "out of memory"));
    }
  }
}

struct Budget {
  std::size_t left;

  static void* allocate(void* self, std::size_t bytes, std::size_t alignment) {
    std::size_t& left = static_cast<Budget*>(self)->left;
    if (bytes > left) return nullptr;
    left -= bytes;
    return operator new(bytes, std::align_val_t(alignment));
  }
  static void deallocate(void* self, void* memory, std::size_t bytes, std::size_t alignment) {
    static_cast<Budget*>(self)->left += bytes;
    operator delete(memory, std::align_val_t(alignment));
  }
};

}  // namespace

// A sanitizer has its own version of each form, so all that the library uses are replaced.
void* operator new(std::size_t bytes) { return granted(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return granted(bytes, static_cast<std::size_t>(alignment));
}
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return granted_or_null(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return granted_or_null(bytes, static_cast<std::size_t>(alignment));
}
void operator delete[](void* memory) noexcept { spool::testing::free_aligned(memory); }
void operator delete[](void* memory, std::size_t) noexcept { spool::testing::free_aligned(memory); }
void operator delete(void* memory) noexcept { spool::testing::free_aligned(memory); }
void operator delete(void* memory, std::size_t) noexcept { spool::testing::free_aligned(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { spool::testing::free_aligned(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { spool::testing::free_aligned(memory); }

TEST_CASE("a run does not allocate, even the first") {
  const CWorkspace workspace = workspace_for(plan_for_batch(c_graph(kExample), 2));
  const CTensor x = c_floats(kExampleInput, {2, 3}), loss = c_zeros({});
  spool_release_cached_memory();
  const long before = requests;
  const spool_status status = spool_run(workspace, x.list(), 1, loss.list(), 1);
  const long made = requests - before;
  CHECK(succeeds(status));
  CHECK(made == 0);
  CHECK(floats_in(loss) == std::vector<float>{12.5});
}

TEST_CASE("any allocation may fail") {
  const Scratch folder;
  const std::string json = (folder / "graph.json").string(), onnx = (folder / "model.onnx").string();
  const std::int64_t shape[] = {2, 3};
  std::vector<float> values = kExampleInput;
  CTensor x, w;
  CGraph graph, other;
  CPlan plan;
  CWorkspace workspace;
  COptions options;
  CTrainer trainer;
  starve([&] { return spool_tensor_wrap(SPOOL_FLOAT32, shape, 2, values.data(), 24, x.out()); });
  starve([&] { return spool_tensor_create(SPOOL_FLOAT32, shape, 2, values.data(), 24, x.out()); });
  starve([&] { return spool_graph_from_json(kExample.data(), kExample.size(), nullptr, 0, graph.out()); });
  starve([&] { return spool_graph_save(graph, json.c_str(), 0); });
  starve([&] { return spool_graph_load(json.c_str(), graph.out()); });
  starve([&] { return spool_graph_save_onnx(graph, onnx.c_str()); });
  starve([&] { return spool_graph_load_onnx(onnx.c_str(), other.out()); });
  starve([&] { return spool_graph_get_parameter(graph, "w", w.out()); });
  starve([&] { return spool_graph_differentiate(graph, nullptr, nullptr, 0, other.out()); });
  starve([&] { return spool_compile_for(other, x.list(), 1, plan.out()); });
  starve([&] { return spool_workspace_create(plan, workspace.out()); });

  const CTensor loss = c_zeros({});
  spool_tensor* outputs[] = {loss, w};
  REQUIRE(succeeds(spool_run(workspace, x.list(), 1, outputs, 2)));
  CHECK(floats_in(w) == std::vector<float>{1, 1, 2});

  starve([&] { return spool_options_create(options.out()); });
  starve([&] { return spool_options_set_string(options, "train", "w"); });
  REQUIRE(succeeds(spool_options_set_int(options, "epochs", 1)));
  starve([&] { return spool_trainer_create(graph, options, trainer.out()); });
  starve([&] { return spool_trainer_set_data(trainer, SPOOL_TRAINING_DATA, "x", x); });
  starve([&] { return spool_trainer_train(trainer, nullptr, nullptr, nullptr); });
  starve([&] { return spool_trainer_save_checkpoint(trainer, json.c_str()); });
  starve([&] { return spool_trainer_resume(trainer, json.c_str()); });
  CHECK(folder.names() == std::set<std::string>{"graph.json", "model.onnx"});
}

TEST_CASE("the host's allocator gives tensors their memory, may refuse, and gets it all back") {
  constexpr std::size_t kBudget = 1 << 20;
  const spool::Var large = spool::parameter(spool::zeros({kBudget}), "w");
  const spool::Graph model = spool::trace([&](const spool::Var& x) { return x * large; }, {{"x"}});
  const spool::SavedGraph saved = spool::save_to_memory(model);
  const std::string onnx = spool::to_onnx(model);
  Budget budget{kBudget};
  CHECK(is_invalid(spool_set_allocator(Budget::allocate, nullptr, &budget), "deallocate is null"));
  CHECK(is_invalid(spool_set_allocator(nullptr, Budget::deallocate, &budget), ": allocate is null"));
  spool_release_cached_memory();
  REQUIRE(succeeds(spool_set_allocator(Budget::allocate, Budget::deallocate, &budget)));
  {
    CTensor tensor = c_zeros({1000});
    CHECK(budget.left <= kBudget - 4000);
    const std::int64_t size = kBudget;
    CHECK(gives(spool_tensor_create(SPOOL_FLOAT32, &size, 1, nullptr, 0, tensor.out()), SPOOL_OUT_OF_MEMORY, "bytes"));
    CGraph graph;
    CHECK(gives(spool_graph_from_json(saved.json.data(), saved.json.size(), saved.side_file.data(),
                                      saved.side_file.size(), graph.out()),
                SPOOL_OUT_OF_MEMORY, "bytes"));
    CHECK(gives(spool_graph_from_onnx(onnx.data(), onnx.size(), nullptr, nullptr, nullptr, 0, graph.out()),
                SPOOL_OUT_OF_MEMORY, "bytes"));
  }
  CHECK(succeeds(spool_set_allocator(nullptr, nullptr, nullptr)));
  spool_release_cached_memory();
  CHECK(budget.left == kBudget);
}
