#include "native/native.hpp"

#include <atomic>
#include <cstring>
#include <spool/cpu.hpp>

#include "native/executable_memory.hpp"
#include "native/generator.hpp"

namespace spool::detail::native {
namespace {

// A system that refuses executable memory may log each attempt, so it is asked no more after the first refusal.
std::atomic<bool> was_refused = false;

// Null if there is no generator for the instruction set in use.
std::unique_ptr<Emitter> make_emitter() {
  [[maybe_unused]] const std::string_view set = instruction_set();
#if defined(__x86_64__) && !defined(__ILP32__)
  if (set != "baseline") return make_x86_emitter(set == "avx512");
#elif defined(__AARCH64EL__) && !defined(__ILP32__)
  if (set != "baseline") return make_aarch64_emitter();
#endif
  return nullptr;
}

// A function's code, with all that it refers to.
class CompiledFunction {
 public:
  CompiledFunction(const ir::Function& function, std::int64_t min_iterations, Emitter& emitter)
      : failures_(function.failures) {
    const Generated generated = generate(function, min_iterations, emitter);
    offset_ = generated.offset;
    frame_bytes_ = generated.frame_bytes;
    pool_.resize((generated.pool.size() + sizeof(CacheLine) - 1) / sizeof(CacheLine));
    std::memcpy(pool_.data(), generated.pool.data(), generated.pool.size());
    for (const ir::Buffer& buffer : function.buffers) {
      if (buffer.data) constants_.push_back(buffer.data);
    }
    if (!function.exact) return;
    exact_ = std::make_shared<CompiledFunction>(*function.exact, min_iterations, emitter);
    frame_bytes_ = std::max(frame_bytes_, exact_->frame_bytes_);
  }

  void link(const std::shared_ptr<const std::byte>& code) {
    code_ = code;
    entry_ = reinterpret_cast<Entry>(const_cast<std::byte*>(code.get() + offset_));
    if (exact_) exact_->link(code);
  }

  std::size_t frame_bytes() const { return frame_bytes_; }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t result =
        entry_(buffers.inputs, buffers.outputs, buffers.scratch, reinterpret_cast<const std::byte*>(pool_.data()));
    if (result == 0) return {};
    const ir::Failure& failure = failures_[result - 1];
    if (failure.status == ir::Status::inexact) return (*exact_)(buffers);
    const std::int64_t* numbers = buffers.temporary<std::int64_t>();
    return {failure.pattern, numbers[0], numbers[1], failure.origin.get()};
  }

 private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  Entry entry_ = nullptr;
  std::vector<CacheLine> pool_;
  std::vector<ir::Failure> failures_;
  std::shared_ptr<CompiledFunction> exact_;
  std::size_t offset_ = 0, frame_bytes_ = 0;
  std::shared_ptr<const std::byte> code_;
  std::vector<std::shared_ptr<const void>> constants_;
};

std::shared_ptr<const std::byte> try_to_make_executable(std::span<const std::byte> code) {
  std::shared_ptr<const std::byte> memory = make_executable(code);
  if (!memory) was_refused = true;
  return memory;
}

}  // namespace

bool is_available() {
  constexpr std::byte kTrial[1] = {};
  static const bool worked_once = make_emitter() && try_to_make_executable(kTrial);
  return worked_once && !was_refused;
}

std::optional<std::vector<Kernel>> compile(std::span<const Request> requests) {
  if (requests.empty()) return std::vector<Kernel>();
  if (!is_available()) return std::nullopt;
  const std::unique_ptr<Emitter> emitter = make_emitter();
  std::vector<CompiledFunction> functions;
  for (const Request& request : requests) functions.emplace_back(*request.function, request.min_iterations, *emitter);
  const std::shared_ptr<const std::byte> code = try_to_make_executable(emitter->code());
  if (!code) return std::nullopt;
  std::vector<Kernel> kernels;
  for (CompiledFunction& function : functions) {
    function.link(code);
    const std::size_t frame_bytes = function.frame_bytes();
    kernels.push_back({std::move(function), frame_bytes});
  }
  return kernels;
}

}  // namespace spool::detail::native
