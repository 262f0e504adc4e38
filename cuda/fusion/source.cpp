#include "fusion/source.hpp"

#include "c/spelling.hpp"
#include "fusion/tiling.hpp"
#include "kernel/builder.hpp"
#include "reduce/folding.hpp"
#include "runtime/embedded.hpp"
#include "runtime/gpu.hpp"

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

KernelSource::KernelSource(bool wide_indices)
    : Code(1),
      wide_indices_(wide_indices),
      unit_({.qualifier = "__device__ static", .index_type = "Index", .symbol = [](const std::string& name) {
               return name;
             }}) {}

Pointer KernelSource::operand(const FusedOperand& operand, const std::string& name, DType dtype, bool written) {
  line("{0}{1}* const {2} = ({1}*)p.at[{3}];", written ? "" : "const ", c99::type_name(dtype), name, operands_.size());
  operands_.push_back(operand);
  return {name, dtype};
}

void KernelSource::print(const ir::Function& function, const std::function<std::string(const ir::Buffer&)>& argument,
                         c99::Frame frame, std::string_view leave) {
  for (const ir::Buffer& buffer : function.buffers)
    frame.arguments.push_back(buffer.is_argument() ? argument(buffer) : "");
  frame.reserved.emplace_back("p");
  // A fault's code is an argument, so that the text, by which kernels are cached, does not depend on it.
  frame.on_failure = [&](const ir::Failure& failure, const std::string& first, const std::string& second) {
    fault_codes_.push_back(fault_code(failure.pattern, failure.origin));
    return text("{{ report(p, p.codes[{}], {}, {}); {}; }}", fault_codes_.size() - 1, first, second, leave);
  };
  open("");
  unit_.print(function, frame, *this);
  close();
}

std::string KernelSource::fold_function(Fold fold, DType dtype) {
  const auto [entry, added] =
      fold_functions_.try_emplace(text("fold{}_{}", static_cast<int>(fold), c99::type_tag(dtype)));
  if (!added) return entry->first;
  ir::Builder builder({});
  const ir::Array a = builder.input(0, dtype), b = builder.input(1, dtype), y = builder.output(0, dtype);
  *y = fold_terms(fold, *a, *b);
  c99::Code body(1);
  unit_.print(std::move(builder).finish("fold"), {.arguments = {"a", "b", "a"}, .by_element = true}, body);
  entry->second = text("\n__device__ static inline {0} {1}({0} a, {0} b) {{\n{2}  return a;\n}}\n",
                       c99::type_name(dtype), entry->first, body.str());
  return entry->first;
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
  const char* stopped = fault_codes_.empty() ? "is_stopped(p)" : "__syncthreads_or(is_stopped(p))";
  const std::string statements = text("  if ({}) return;\n{}", stopped, str());
  // The header starts with `#pragma once`, of which compilers warn in a main file.
  const std::string_view header = kernel_header_text();
  std::string source =
      text("#define SPOOL_DEVICE_CODE 1\n{}", header.substr(header.find('\n', header.find("#pragma once"))));
  source += text("\nnamespace spool::detail::cuda {{\n{}", kStandardNames);
  source += text("\nusing Index = {};\nconstexpr int kCapacity = {}, kMaxThreads = {};\n{}",
                 wide_indices_ ? "int64_t" : "int32_t", *capacity, kMaxFusedThreads, kDeviceSupport);
  source += unit_.constants() + unit_.functions();
  for (const auto& entry : fold_functions_) source += entry.second;
  source += text("\nSPOOL_KERNEL({}, Arguments) {{\n{}}}\n\n}}\n", kFusedKernelName, statements);
  return {std::move(source), std::move(operands_), std::move(fault_codes_), *capacity, blocks, threads};
}

}  // namespace spool::detail::cuda
