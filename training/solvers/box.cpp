#include "solvers/box.hpp"

#include "runtime/function_ref.hpp"
#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// A limit that `dtype` can hold, moved toward `inside` if it must move.
double representable(double limit, DType dtype, float inside) {
  return visit_float(dtype, [&]<class T>(T) -> double {
    const auto nearest = static_cast<T>(limit);
    return (inside > 0 ? nearest < limit : nearest > limit) ? std::nextafter(nearest, T{inside}) : nearest;
  });
}

}  // namespace

Box confine(std::string_view solver, const Unknowns& unknowns, const std::vector<Bound>& bounds, const Vector& lowers,
            const Vector& uppers, Vector& x) {
  constexpr float kUp = std::numeric_limits<float>::infinity();
  Box box{Vector(x.size(), -kInfinity), Vector(x.size(), kInfinity)};
  const auto narrow = [&](std::size_t index, FunctionRef<std::pair<double, double>(std::size_t)> limits) {
    const DType dtype = unknowns.parameters()[index].dtype();
    const auto rounded = [&](double limit) {
      return visit_float(dtype, [&]<class T>(T) -> double { return static_cast<T>(limit); });
    };
    for (std::size_t j = unknowns.offset(index); j < unknowns.offset(index + 1); ++j) {
      const auto [lower, upper] = limits(j);
      box.lower[j] = std::max(box.lower[j], representable(lower, dtype, kUp));
      box.upper[j] = std::min(box.upper[j], representable(upper, dtype, -kUp));
      if (!(lower <= upper && box.lower[j] <= box.upper[j])) {
        fail("the bounds [{}, {}] leave no value for {}", lower, upper, unknowns.names()[j]);
      }
      if (x[j] < rounded(lower) || x[j] > rounded(upper)) {
        fail("{} starts at {}, outside its bounds [{}, {}]", unknowns.names()[j], x[j], lower, upper);
      }
      x[j] = std::clamp(x[j], box.lower[j], box.upper[j]);
    }
  };
  for (const auto& [name, given] : {std::pair("lower", &lowers), std::pair("upper", &uppers)}) {
    if (!given->empty() && given->size() != x.size())
      fail("{}: {} has {} limits, but there are {} unknowns", solver, name, given->size(), x.size());
  }
  for (std::size_t index = 0; index < unknowns.parameters().size() && !(lowers.empty() && uppers.empty()); ++index) {
    narrow(index, [&](std::size_t j) {
      return std::pair(lowers.empty() ? -kInfinity : lowers[j], uppers.empty() ? kInfinity : uppers[j]);
    });
  }
  for (std::size_t b = 0; b < bounds.size(); ++b) {
    const std::optional<std::size_t> index = unknowns.find(bounds[b].parameter);
    if (!index) fail("{}: bound {} is not on one of the parameters being solved for", solver, b);
    narrow(*index, [&](std::size_t) { return std::pair(bounds[b].lower, bounds[b].upper); });
  }
  return box;
}

}  // namespace spool::detail
