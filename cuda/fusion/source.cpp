#include "fusion/source.hpp"

#include "fusion/tiling.hpp"
#include "kernels/pointwise.hpp"
#include "runtime/embedded.hpp"

namespace spool::detail::cuda {
namespace {

// NVRTC has no standard headers.
constexpr std::string_view kStandardNames = R"(
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;
#ifndef INT32_MAX
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MAX 9223372036854775807LL
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_C(x) x##LL
#endif
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
)";

constexpr std::string_view kDeviceSupport = R"(
struct Arguments : KernelArguments {
  void* at[kCapacity];
  unsigned codes[kCapacity];
  bool aligned;
};

template <class T, int Count>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Lanes {
  T at[Count];
};

template <class T>
__device__ inline T* shared_totals() {
  __shared__ T totals[kMaxThreads];
  return totals;
}

// Folds x over Count threads that are Step apart, always in the same order. The first of them gets the result.
// Every thread of the block calls this.
template <int Step, int Count, auto Fold, class T>
__device__ inline T fold_threads(T x) {
  for (int apart = Step; apart < Step * Count && apart < 32; apart *= 2) x = Fold(x, __shfl_xor_sync(~0U, x, apart));
  if constexpr (Count > 1 && Step * Count > 32) {
    constexpr int kApart = Step > 32 ? Step : 32;
    T* const totals = shared_totals<T>();
    totals[threadIdx.x] = x;
    __syncthreads();
    if (threadIdx.x % (Step * Count) < Step) {
      for (int apart = kApart; apart < Step * Count; apart += kApart) x = Fold(x, totals[threadIdx.x + apart]);
    }
    __syncthreads();
  }
  return x;
}
)";

}  // namespace

c99::Pointer KernelSource::operand(const FusedOperand& operand, const std::string& name, DType dtype, bool written) {
  line("{0}{1}* const {2} = ({1}*)p.at[{3}];", written ? "" : "const ", c99::type_name(dtype), name, operands_.size());
  operands_.push_back(operand);
  return {name, dtype};
}

std::string KernelSource::fault(unsigned code) {
  fault_codes_.push_back(code);
  return text("p.codes[{}]", fault_codes_.size() - 1);
}

std::string KernelSource::binary_function(std::string_view op, DType dtype) {
  std::string name = text("{}_{}", c99::lower_case(std::string(op)), c99::type_tag(dtype));
  if (binary_functions_.insert(name).second) {
    functions_.add(text("\nstatic inline {0} {1}({0} a, {0} b) {{ return {2}; }}\n", c99::type_name(dtype), name,
                        functions_.resolve(c99::formula(op, dtype, {"a", "b"}))));
  }
  return name;
}

void KernelSource::declare_indices(const std::string& number, std::span<const NamedAxis> axes) {
  std::int64_t all = 1;
  for (const NamedAxis& axis : axes) all *= axis.size;
  std::int64_t inner = all;
  for (const NamedAxis& axis : axes) {
    const bool outermost = std::exchange(inner, inner / axis.size) == all;
    const std::string index =
        text("{}{}{}", number, inner > 1 ? text(" / {}", inner) : "", outermost ? "" : text(" % {}", axis.size));
    line("[[maybe_unused]] const Index {} = {};", axis.index, axis.size == 1 ? "0" : index);
  }
}

GeneratedKernel KernelSource::finish(std::int64_t blocks, std::int64_t threads) && {
  const std::size_t count = std::max(operands_.size(), fault_codes_.size());
  const auto* capacity = std::lower_bound(std::begin(kArgumentCapacities), std::end(kArgumentCapacities), count);
  if (capacity == std::end(kArgumentCapacities))
    fail("a GPU kernel takes at most {} operands, but a fused group has {}", capacity[-1], count);

  // A block must agree on whether to go on, or some of its threads could miss a barrier.
  const char* stopped = may_fault() ? "__syncthreads_or(is_stopped(p))" : "is_stopped(p)";
  const std::string statements = text("  if ({}) return;\n{}", stopped, functions_.resolve(str()));
  std::string source = "#define SPOOL_DEVICE_CODE 1\n" + c99::replace_all(kernel_header_text(), "#pragma once\n", "");
  source += text("\nnamespace spool::detail::cuda {{\n{}", kStandardNames);
  source += text("\nusing Index = {};\nconstexpr int kCapacity = {}, kMaxThreads = {};\n{}",
                 wide_indices_ ? "int64_t" : "int32_t", *capacity, kMaxFusedThreads, kDeviceSupport);
  source += c99::replace_all(functions_.str(), "\nstatic ", "\n__device__ static ");
  source += text("\nSPOOL_KERNEL({}, Arguments) {{\n{}}}\n\n}}\n", kFusedKernelName, statements);
  return {std::move(source), std::move(operands_), std::move(fault_codes_), *capacity, blocks, threads};
}

}  // namespace spool::detail::cuda
