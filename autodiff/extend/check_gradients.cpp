// Compares derivatives with central differences. A higher order is checked as the first derivative of the order below.
#include <cmath>
#include <spool/extend.hpp>
#include <spool/ops/random.hpp>
#include <spool/transforms.hpp>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

using Numbers = std::vector<double>;

double largest_finite(const Numbers& numbers) {
  double largest = 0;
  for (const double number : numbers) largest = std::isfinite(number) ? std::max(largest, std::abs(number)) : largest;
  return largest;
}

double dot(const Numbers& a, const Numbers& b) {
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) total += a[i] * b[i];
  return total;
}

// A central difference of one result, and how far from it a right derivative may lie.
struct Estimate {
  Numbers slopes;
  double margin;
};

class Checker {
 public:
  Checker(const Vars& arguments, const CheckOptions& options) : options_(options) {
    bool precise = true;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!is_float(arguments[i].dtype())) continue;
      positions_.push_back(i);
      point_.emplace_back(arguments[i].value());
      precise = precise && arguments[i].dtype() == float64;
    }
    if (point_.empty()) fail("check_gradients: none of the {} arguments is a float", arguments.size());
    if (options_.step == 0) options_.step = precise ? 1e-6 : 1e-2;
    if (options_.tolerance == 0) options_.tolerance = precise ? 1e-5 : 2e-2;
  }

  // `f` from its float arguments to its float results.
  Function on_floats(const Function& f, const Vars& arguments) const {
    return [f, arguments, positions = positions_](const Vars& floats) {
      Vars merged = arguments;
      for (std::size_t i = 0; i < floats.size(); ++i) merged[positions[i]] = floats[i];
      Vars results = f(merged);
      std::erase_if(results, [](const Var& result) { return !is_float(result.dtype()); });
      if (results.empty()) fail("check_gradients: the function has no float result");
      return results;
    };
  }

  // `inner` names the modes that made `f`, as in " over reverse".
  void check(const Function& f, int order, const std::string& inner) {
    const Pullback pullback = vjp(f, point_);
    const Vars directions = random_like(point_);
    const Vars weights = random_like(pullback.values);
    const Vars gradients = pullback.pull(weights);
    for (std::size_t i = 0; i < point_.size(); ++i) {
      const auto compare = [&](const char* mode, double derivative, double difference, double margin) {
        if (std::abs(derivative - difference) <= margin) return;
        fail("check_gradients: {}{} mode, order {}, argument {}: the derivative is {}, but finite differences give {}",
             mode, inner, order, positions_[i], derivative, difference);
      };
      const std::vector<Estimate> estimates = differences(f, i, directions[i]);
      double weighted = 0;
      double margin = 0;
      for (std::size_t j = 0; j < estimates.size(); ++j) {
        const Numbers weight = weights[j].to_vector();
        weighted += dot(weight, estimates[j].slopes);
        margin += std::sqrt(dot(weight, weight)) * estimates[j].margin;
      }
      compare("reverse", dot(gradients[i].to_vector(), directions[i].to_vector()), weighted, margin);

      Vars tangents(point_.size());
      tangents[i] = directions[i];
      const Vars jvps = jvp(f, point_, tangents).tangents;
      for (std::size_t j = 0; j < estimates.size(); ++j) {
        const Numbers slopes = jvps[j].to_vector();
        for (std::size_t k = 0; k < slopes.size(); ++k)
          compare("forward", slopes[k], estimates[j].slopes[k], estimates[j].margin);
      }
    }
    if (order == options_.order) return;
    check([&](const Vars& x) { return vjp(f, x).pull(weights); }, order + 1, " over reverse" + inner);
    check([&](const Vars& x) { return jvp(f, x, directions).tangents; }, order + 1, " over forward" + inner);
  }

 private:
  // Magnitudes lie in [0.5, 1], so that no element goes unchecked.
  Vars random_like(const Vars& values) {
    Vars randoms;
    for (const Var& value : values) {
      const Var centred = random_uniform(seed_++, value.shape(), value.dtype()) - 0.5;
      randoms.push_back(where(centred < 0, centred - 0.5, centred + 0.5).to(value.device()));
    }
    return randoms;
  }

  std::vector<Estimate> differences(const Function& f, std::size_t argument, const Var& direction) const {
    const double step = options_.step;
    const auto at = [&](double offset) {
      Vars moved = point_;
      moved[argument] += offset * direction;
      return f(moved);
    };
    const Vars ahead = at(step);
    const Vars behind = at(-step);
    std::vector<Estimate> estimates;
    for (std::size_t j = 0; j < ahead.size(); ++j) {
      Numbers slopes = ((cast(ahead[j], float64) - cast(behind[j], float64)) / (2 * step)).to_vector();
      // Differences carry rounding and truncation errors even where the derivative is zero.
      const double epsilon = epsilon_of(ahead[j].dtype());
      const double rounding = 16 * epsilon * (1 + largest_finite(ahead[j].to_vector())) / step;
      const double margin = options_.tolerance * (largest_finite(slopes) + step) + rounding;
      estimates.push_back({std::move(slopes), margin});
    }
    return estimates;
  }

  CheckOptions options_;
  Vars point_;
  std::vector<std::size_t> positions_;
  std::int64_t seed_ = 1;
};

}  // namespace
}  // namespace detail

void check_gradients(const Function& f, const Vars& arguments, const CheckOptions& options) {
  if (options.order < 1) detail::fail("check_gradients: the order is {}, but must be at least 1", options.order);
  if (!(options.step >= 0 && options.tolerance >= 0)) {
    detail::fail("check_gradients: step {} and tolerance {} must not be negative", options.step, options.tolerance);
  }
  detail::Checker checker(arguments, options);
  checker.check(checker.on_floats(f, arguments), 1, "");
}

}  // namespace spool
