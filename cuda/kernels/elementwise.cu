// The pointwise operators, from the definitions that the CPU uses. A kernel serves a whole list of them for one type,
// and all its threads take the same branch.
#include <spool/detail/pointwise/library_functions.hpp>
#include <spool/detail/pointwise/scalar.hpp>

#include "kernels/elementwise.hpp"
#include "pointwise/exact.hpp"
#include "pointwise/polygamma.hpp"

namespace spool::detail {

__device__ double log_gamma(double x) { return lgamma(x); }
__device__ double polygamma_value(double order, double x) {
  return polygammas::value(polygammas::DirectControl(), order, x);
}

namespace cuda {
namespace {

template <class T, Takes Kind>
constexpr bool kIsTaken = Kind == Takes::anything ||
                          (std::is_same_v<T, bool>
                               ? Kind == Takes::booleans
                               : Kind == Takes::numbers || (Kind == Takes::floats && std::is_floating_point_v<T>));

template <class D>
concept Comparison = std::is_same_v<decltype(D::value(Scalar<float>(0), Scalar<float>(0))), bool>;

template <class D, class T>
__device__ auto binary_value(const PointwiseArguments& p, Scalar<T> a, Scalar<T> b) {
  if constexpr (std::is_integral_v<T> && std::is_same_v<D, pointwise::Div>) {
    if (b.v != 0) return D::value(a, b).v;
    report(p, p.code);
    return T();
  } else if constexpr (std::is_integral_v<T> && std::is_same_v<D, pointwise::Pow>) {
    if (a.v == 0 && b.v < 0) report(p, p.code);
    return pointwise::integer_power(a.v, b.v);
  } else if constexpr (Comparison<D>) {
    return D::value(a, b);
  } else {
    return of<D>(a, b).v;
  }
}

template <class D, class T>
__device__ void map_element(const PointwiseArguments& p, const Walk<3>::Offsets& at, std::int64_t index) {
  if constexpr (kIsTaken<T, D::info.takes>) {
    const auto input = [&](int i) { return Scalar<T>(static_cast<const T*>(p.inputs[i])[at.of[i]]); };
    const auto store = [&](auto value) { static_cast<decltype(value)*>(p.output)[index] = value; };
    if constexpr (D::info.arity == 1) {
      store(of<D>(input(0)).v);
    } else if constexpr (D::info.arity == 2) {
      store(binary_value<D>(p, input(0), input(1)));
    } else {
      store(D::value(static_cast<const bool*>(p.inputs[0])[at.of[0]], input(1), input(2)).v);
    }
  }
}

template <class T, class... Definitions>
__device__ void map_definitions(const PointwiseArguments& p, List<Definitions...>) {
  if (is_stopped(p)) return;
  for (std::int64_t i = thread_index(); i < p.walk.count; i += thread_count()) {
    const Walk<3>::Offsets at = p.walk.at(i);
    int place = 0;
    static_cast<void>((... || (place++ == p.definition && (map_element<Definitions, T>(p, at, i), true))));
  }
}

// Each list has its own kernels, so that cheap operators are not slowed by the registers that expensive ones need.
template <class T>
__device__ void vector_operator(const PointwiseArguments& p) {
  map_definitions<T>(p, pointwise::VectorOperators());
}

template <class T>
__device__ void library_function(const PointwiseArguments& p) {
  map_definitions<T>(p, pointwise::LibraryFunctions());
}

template <class T>
__device__ void cast_from(const PointwiseArguments& p) {
  if (is_stopped(p)) return;
  for (std::int64_t i = thread_index(); i < p.walk.count; i += thread_count())
    store_as(p.output_type, p.output, i, static_cast<const T*>(p.inputs[0])[p.walk.at(i).of[0]]);
}

}  // namespace

SPOOL_ANY_TYPE_KERNELS(vector_operator, PointwiseArguments)
SPOOL_NUMERIC_KERNELS(library_function, PointwiseArguments)
SPOOL_ANY_TYPE_KERNELS(cast_from, PointwiseArguments)
SPOOL_KERNEL(logic_bool, PointwiseArguments) { map_definitions<bool>(p, pointwise::LogicOperators()); }

}  // namespace cuda
}  // namespace spool::detail
