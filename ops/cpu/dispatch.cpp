#include "cpu/dispatch.hpp"

#include <cstdlib>
#include <spool/cpu.hpp>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

enum class Build { baseline, avx2, avx512 };

struct InstructionSet {
  std::string_view name;
  Build build;
};

// Best first.
std::vector<InstructionSet> supported() {
  std::vector<InstructionSet> sets;
#ifdef SPOOL_AVX512_KERNELS
  if (SPOOL_CPU_SUPPORTS("avx512f") && SPOOL_CPU_SUPPORTS("avx512dq") && SPOOL_CPU_SUPPORTS("avx512bw") &&
      SPOOL_CPU_SUPPORTS("avx512vl")) {
    sets.push_back({"avx512", Build::avx512});
  }
#endif
#ifdef SPOOL_X86_KERNELS
  if (SPOOL_CPU_SUPPORTS("avx2") && SPOOL_CPU_SUPPORTS("fma")) sets.push_back({"avx2", Build::avx2});
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
  // NEON is part of AArch64's baseline, so one build has both names.
  sets.push_back({"neon", Build::baseline});
#endif
  sets.push_back({"baseline", Build::baseline});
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

const InstructionSet& choice() {
  static const InstructionSet set = choose();
  return set;
}

template <class Table>
Table filled_for(Build build) {
  Table table{};
#ifdef SPOOL_AVX512_KERNELS
  if (build == Build::avx512) avx512::fill(table);
#endif
#ifdef SPOOL_X86_KERNELS
  if (build == Build::avx2) avx2::fill(table);
#endif
  if (build == Build::baseline) baseline::fill(table);
  return table;
}

template <class Table>
const Table& chosen() {
  static const Table table = filled_for<Table>(choice().build);
  return table;
}

template <class Kernels>
const Kernels& chosen_for(DType dtype) {
  const auto& table = chosen<ByFloatType<Kernels>>();
  return *by_float_type(dtype, &table.float32, &table.float64);
}

}  // namespace

const ElementKernels& element_kernels(DType dtype) { return chosen_for<ElementKernels>(dtype); }
const ProductKernels& product_kernels(DType dtype) { return chosen_for<ProductKernels>(dtype); }
const ImageKernels& image_kernels(DType dtype) { return chosen_for<ImageKernels>(dtype); }
const RowKernels& row_kernels(DType dtype) { return chosen_for<RowKernels>(dtype); }

const NarrowKernels& narrow_kernels(DType dtype) {
  return chosen<ByNarrowType>().types[index_of(dtype) - kComputeTypeCount];
}

const PanelKernels& panel_kernels() { return chosen<PanelKernels>(); }

}  // namespace detail

std::string_view instruction_set() { return detail::choice().name; }

}  // namespace spool
