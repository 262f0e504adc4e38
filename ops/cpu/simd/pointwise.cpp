// A vector loop for each pointwise definition's value, and one for each of its slopes.
#include <spool/detail/pointwise/definitions.hpp>

#include "cpu/simd/math.hpp"
#include "cpu/simd/parts.hpp"
#include "cpu/simd/rounding.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

// Reads one input a register at a time. A repeated element is copied across a one-register buffer, which is read again
// and again.
template <class Register, class Element>
class Reader {
 public:
  static constexpr int kCount = Register::kCount;
  struct Spread {
    alignas(kVectorBytes) Element elements[kCount];
  };

  SPOOL_INLINE Reader(const void* input, bool repeated, Spread&& spread = Spread())
      : next_(static_cast<const Element*>(input)), step_(repeated ? 0 : kCount) {
    if (!repeated) return;
    const Element value = *next_;
    for (Element& element : spread.elements) element = value;
    next_ = spread.elements;
  }

  SPOOL_INLINE Register read() {
    next_ += step_;
    return Register::load(next_ - step_);
  }

  SPOOL_INLINE Register read_last(std::int64_t count) const {
    if constexpr (std::is_same_v<Element, bool>) {
      bool padded[kCount] = {};
      for (std::int64_t i = 0; i < count; ++i) padded[i] = next_[i];
      return Register::load(padded);
    } else {
      return Register::load(next_, count);
    }
  }

 private:
  const Element* next_;
  std::int64_t step_;
};

template <class T>
SPOOL_INLINE void store_last(Lanes<T> values, T* target, std::int64_t count) {
  values.store(target, count);
}

template <class T>
SPOOL_INLINE void store_last(Mask<T> mask, bool* target, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) target[i] = mask.v[i] != 0;
}

// Few processors still need x86's baseline, so it has one copy of each loop's body, and not three.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool kIsUnrolled = false;
#else
constexpr bool kIsUnrolled = true;
#endif

template <class T, class Body, class... Readers>
SPOOL_INLINE void run_loop(Body body, void* output, std::int64_t count, Readers... readers) {
  using Result = decltype(body(readers.read()...));
  auto* target = static_cast<std::conditional_t<std::is_same_v<Result, Mask<T>>, bool, T>*>(output);
  constexpr int kCount = Lanes<T>::kCount;
  for (; kIsUnrolled && count >= 2 * kCount; count -= 2 * kCount, target += 2 * kCount) {
    const Result first = body(readers.read()...);
    const Result second = body(readers.read()...);
    first.store(target);
    second.store(target + kCount);
  }
  for (; count > 0; count -= kCount, target += kCount) {
    const std::int64_t part = smaller(count, kCount);
    store_last(body((part == kCount ? readers.read() : readers.read_last(part))...), target, part);
  }
}

template <class T, bool Conditional, class Body, std::size_t... I>
SPOOL_INLINE bool map(Body body, const void* const* inputs, void* output, std::int64_t count, unsigned repeated,
                      std::index_sequence<I...>) {
  run_loop<T>(body, output, count, std::conditional_t < Conditional && I == 0, Reader<Mask<T>, bool>, Reader < Lanes<T>,
              T >> (inputs[I], (repeated >> I & 1U) != 0)...);
  return true;
}

// Unary float functions come from math.hpp, except for Sqrt and Reciprocal, which are single instructions. Like the
// rest of arithmetic, those two follow the caller's rounding mode.
template <class D>
constexpr bool kUsesMath = D::info.takes == Takes::floats&& D::info.arity == 1 && !std::is_same_v<D, pointwise::Sqrt> &&
                           !std::is_same_v<D, pointwise::Reciprocal>;

struct CallersRounding {};
template <class D>
using RoundingFor = std::conditional_t<kUsesMath<D>, RoundToNearest, CallersRounding>;

template <class D, class T>
[[gnu::flatten]] bool value_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  [[maybe_unused]] const RoundingFor<D> rounding;
  return map<T, D::info.arity == 3>([](auto... x) { return D::value(x...); }, inputs, output, count, repeated,
                                    std::make_index_sequence<D::info.arity>());
}

template <class D, class Slope, class T>
[[gnu::flatten]] bool vjp_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  [[maybe_unused]] const RoundingFor<D> rounding;
  return map<T, false>([](auto... x) { return Slope::vjp(x...); }, inputs, output, count, repeated,
                       std::make_index_sequence<1 + Slope::kReads>());
}

template <class D, int I, class T>
constexpr Loop vjp_loop_for() {
  using Slope = SlopeOf<D, I, Lanes<T>>;
  if constexpr (Slope::kExists && !Slope::kConstant)
    return vjp_loop<D, Slope, T>;
  else
    return nullptr;
}

template <class D, class T>
[[gnu::flatten]] bool select_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  return map<T, false>([](auto a, auto b, auto x, auto y) { return where(D::value(a, b), x, y); }, inputs, output,
                       count, repeated, std::make_index_sequence<4>());
}

template <class D, class T>
constexpr Loop select_for() {
  if constexpr (requires(Lanes<T> x) { D::value(x, x).any(); })
    return select_loop<D, T>;
  else
    return nullptr;
}

// The two share the reduction of the argument and both polynomials, which the compiler computes once.
template <class T>
[[gnu::flatten]] bool sines_and_cosines(const void* const* inputs, void* output, std::int64_t count, unsigned) {
  const RoundToNearest rounding;
  const T* angles = static_cast<const T*>(inputs[0]);
  for (std::int64_t i = 0; i < count; i += Lanes<T>::kCount) {
    const Lanes<T> x = Lanes<T>::load(angles + i);
    sin(x).store(static_cast<T*>(output) + i);
    cos(x).store(static_cast<T*>(output) + count + i);
  }
  return true;
}

template <class First, class Second, class T>
[[gnu::flatten]] bool pair_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  return map<T, false>([](auto a, auto b, auto c) { return Second::value(rounded(First::value(a, b)), c); }, inputs,
                       output, count, repeated, std::make_index_sequence<3>());
}

template <class T, class First, class... Seconds>
void add_pairs(LoopPair*& next) {
  ((*next++ = {value_loop<First, T>, value_loop<Seconds, T>, !std::is_same_v<Seconds, pointwise::ChainMul>,
               pair_loop<First, Seconds, T>}),
   ...);
}

template <class T, class... Definitions>
void fill_pairs(ElementKernels& kernels) {
  static_assert(sizeof...(Definitions) * sizeof...(Definitions) == std::extent_v<decltype(kernels.pairs)>);
  LoopPair* next = kernels.pairs;
  (add_pairs<T, Definitions, Definitions...>(next), ...);
}

template <class T, class... Definitions>
void fill_type(ElementKernels& kernels, List<Definitions...>) {
  static_assert(sizeof...(Definitions) <= kMaxVectorOperators);
  int i = 0;
  ((kernels.values[i] = value_loop<Definitions, T>, kernels.vjps[i][0] = vjp_loop_for<Definitions, 0, T>(),
    kernels.selects[i] = select_for<Definitions, T>(), kernels.vjps[i][1] = vjp_loop_for<Definitions, 1, T>(), ++i),
   ...);
  kernels.sines_and_cosines = sines_and_cosines<T>;
  fill_pairs<T, pointwise::Add, pointwise::Mul, pointwise::ChainMul>(kernels);
}

}  // namespace

void fill_pointwise(ByFloatType<ElementKernels>& table) {
  fill_type<float>(table.float32, pointwise::VectorOperators());
  fill_type<double>(table.float64, pointwise::VectorOperators());
}

}  // namespace spool::detail::SPOOL_ISA
