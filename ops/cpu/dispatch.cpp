#include "cpu/dispatch.hpp"

#include <cstdlib>
#include <spool/cpu.hpp>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"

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
#ifdef SPOOL_AVX512_KERNELS
  if (SPOOL_CPU_SUPPORTS("avx512f") && SPOOL_CPU_SUPPORTS("avx512dq") && SPOOL_CPU_SUPPORTS("avx512bw") &&
      SPOOL_CPU_SUPPORTS("avx512vl")) {
    sets.push_back({"avx512", avx512::fill});
  }
#endif
#ifdef SPOOL_X86_KERNELS
  if (SPOOL_CPU_SUPPORTS("avx2") && SPOOL_CPU_SUPPORTS("fma")) sets.push_back({"avx2", avx2::fill});
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
  // NEON is part of AArch64's baseline, so one build has both names.
  sets.push_back({"neon", baseline::fill});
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

const FloatKernels& kernels(DType dtype) {
  const KernelTable& table = choice().table;
  return *by_float_type(dtype, &table.float32, &table.float64);
}

const NarrowKernels& narrow_kernels(DType dtype) { return choice().table.narrow[index_of(dtype) - kComputeTypeCount]; }

const PanelKernels& panel_kernels() { return choice().table.panels; }

}  // namespace detail

std::string_view instruction_set() { return detail::choice().set.name; }

}  // namespace spool
