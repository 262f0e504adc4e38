#include "cpu/dispatch.hpp"

#include <cstdlib>
#include <spool/cpu.hpp>

#include "runtime/text.hpp"

namespace spool {
namespace detail {
namespace {

struct InstructionSet {
  std::string_view name;
  void (*fill)(KernelTable&);
};

// Best first.
std::vector<InstructionSet> supported() {
  std::vector<InstructionSet> sets;
#ifdef SPOOL_X86_KERNELS
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"avx512", avx512::fill});
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back({"avx2", avx2::fill});
#endif
  sets.push_back({"baseline", baseline::fill});
  return sets;
}

InstructionSet choose() {
  const char* forced = std::getenv("SPOOL_ISA");
  std::vector<std::string> names;
  for (const InstructionSet& set : supported()) {
    if (!forced || !*forced || set.name == forced) return set;
    names.emplace_back(set.name);
  }
  fail("SPOOL_ISA is \"{}\", but this processor runs only: {}", forced, join(names));
}

struct Choice {
  InstructionSet set = choose();
  KernelTable table{};

  Choice() { set.fill(table); }
};

const Choice& choice() {
  static const Choice instance;
  return instance;
}

}  // namespace

const FloatKernels& kernels(DType dtype) { return dtype == float32 ? choice().table.float32 : choice().table.float64; }

}  // namespace detail

std::string_view instruction_set() { return detail::choice().set.name; }

}  // namespace spool
