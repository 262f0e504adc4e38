// Tuned kernels pick their tiles and threads by size and stride, so seeded sweeps compare them with plain loops.
#include "fenced.hpp"
#include "setting.hpp"
#include "windows.hpp"

namespace spool::test {
namespace {

// Its data are small whole numbers, so that sums are exact in any order and in both types.
struct Dice {
  std::mt19937 random{7};

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  }
  std::int64_t among(const Shape& choices) { return choices[between(0, std::ssize(choices) - 1)]; }
  Array array(const Shape& shape) {
    Array result = filled_with(shape, 0);
    for (double& x : result.values) x = static_cast<double>(between(-4, 4));
    return result;
  }
  // With a pad below the window's size, and a dilation that cannot straddle the image, no window is all padding.
  WindowOptions window(Shape& image, Shape& kernel, std::int64_t rank) {
    WindowOptions options{.pads = Shape(2 * rank)};
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(between(1, rank == 3 ? 2 : 4));
      options.strides.push_back(among({1, 1, 2, 3}));
      options.dilations.push_back(among({1, 1, 2}));
      for (const std::int64_t end : {axis, axis + rank}) options.pads[end] = between(0, kernel.back() - 1);
      image.push_back((kernel.back() - 1) * options.dilations.back() + between(1, rank == 1 ? 70 : rank == 2 ? 18 : 5));
    }
    return options;
  }
};

std::string describe(const WindowOptions& options) {
  return fmt::format("strides {}, pads {}, dilations {}, {} groups", to_string(options.strides),
                     to_string(options.pads), to_string(options.dilations), options.groups);
}

// The value of `f`, and then its gradients for the cotangent that is passed last.
Function with_pullback(const Function& f) {
  return [f](const Vars& arguments) {
    const Pullback pullback = vjp(f, Vars(arguments.begin(), arguments.end() - 1));
    Vars results = pullback.pull({arguments.back()});
    results.insert(results.begin(), pullback.values[0]);
    return results;
  };
}

void check_everywhere(const Function& f, In arguments, In expected, bool exact = true) {
  Vars given;
  for (const Array& array : arguments) given.push_back(array.var(float64));
  for_each_setting([&](const Setting& s) {
    Vars typed;
    for (const Var& x : given) typed.push_back(fenced(cast(x, s.dtype).value(), Fence::after));
    for (const int count : venue().threads) {
      const Threads threads(count);
      const Vars results = s.call(f, typed);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        INFO("result ", i, ", threads: ", count);
        CHECK(disparity(results.at(i), expected[i], exact ? 0 : tolerance_of(s.dtype)) == "");
      }
    }
  });
}

// A view of `x` that has the same elements but other strides.
Var restrided(const Var& x, std::int64_t how) {
  if (how == 0) return x;
  if (how == 1)
    return swap_axes(concat({swap_axes(x, -1, -2), swap_axes(x, -1, -2)}, -1)[{ellipsis, Range(0, x.size(-2))}], -1,
                     -2);
  return stack({x, x + 1}, -1)[{ellipsis, 0}];
}

// Of a [batch or 1, m, k] and b [batch or 1, k, n].
Array multiplied(const Array& a, const Array& b) {
  const std::int64_t m = a.shape[1], k = a.shape[2], n = b.shape[2];
  Array c = filled_with({std::max(a.shape[0], b.shape[0]), m, n}, 0);
  for_each_index({c.shape[0], m}, [&](const Shape& i) {
    double* out = &c({i[0], i[1], 0});
    const double* left = &a.values[a.offset({i[0], i[1], 0})];
    const double* right = &b.values[b.offset({i[0], 0, 0})];
    for (std::int64_t p = 0; p < k; ++p) {
      for (std::int64_t j = 0; j < n; ++j) out[j] += left[p] * right[p * n + j];
    }
  });
  return c;
}

}  // namespace

TEST_SUITE("sweeps") {
  TEST_CASE("MatMul at odd sizes and strides") {
    Dice dice;
    for (int trial = 0; trial < 150; ++trial) {
      const auto size = [&] {
        return trial % 10 == 0 ? dice.between(100, 301) : dice.between(1, dice.among({2, 9, 35, 130}));
      };
      const std::int64_t m = size(), k = trial % 25 == 1 ? 1100 : size(), n = size(),
                         batch = trial % 10 == 0 ? 1 : dice.between(1, 3);
      const Array a = dice.array({dice.among({1, batch}), m, k}), b = dice.array({dice.among({1, batch}), k, n});
      const std::int64_t left = dice.between(0, 2), right = dice.between(0, 2);
      INFO(to_string(a.shape), " in layout ", left, " by ", to_string(b.shape), " in layout ", right);
      check_everywhere([=](X p, X q) { return matmul(restrided(p, left), restrided(q, right)); }, {a, b},
                       multiplied(a, b));
    }
  }

  TEST_CASE("Conv and its gradients") {
    Dice dice;
    for (int trial = 0; trial < 120; ++trial) {
      const std::int64_t groups = dice.among({1, 1, 2, 3}), most = trial % 8 == 1 ? 35 / groups : 5,
                         depth = dice.between(1, most);
      Shape image = {dice.between(1, 3), groups * depth}, kernel;
      WindowOptions options = dice.window(image, kernel, trial % 3 + 1);
      options.groups = groups;
      if (trial % 24 == 1) image[0] = 9;  // Enough work for two threads.
      Shape weights = {groups * dice.between(1, most), depth};
      weights.append(kernel.begin(), kernel.end());
      INFO(to_string(image), " with ", to_string(weights), ", ", describe(options));
      const Array x = dice.array(image), w = dice.array(weights),
                  dy = dice.array(convolved_shape(image, weights, options));
      const Convolved expected = convolve(x, w, dy, options);
      check_everywhere(with_pullback([&](X p, X q) { return conv(p, q, options); }), {x, w, dy},
                       {expected.y, expected.dx, expected.dw});
    }
  }

  TEST_CASE("depthwise Conv and its gradients") {
    Dice dice;
    for (int trial = 0; trial < 12; ++trial) {
      Shape image = {dice.between(1, 2), dice.among({2, 9, 16, 35})}, kernel;
      WindowOptions options = dice.window(image, kernel, trial % 3 + 1);
      options.groups = image[1];
      Shape weights = {image[1], 1};
      weights.append(kernel.begin(), kernel.end());
      INFO(to_string(image), " with ", to_string(weights), ", ", describe(options));
      const Array x = dice.array(image), w = dice.array(weights),
                  dy = dice.array(convolved_shape(image, weights, options));
      const Convolved expected = convolve(x, w, dy, options);
      check_everywhere(with_pullback([&](X p, X q) { return conv(p, q, options); }), {x, w, dy},
                       {expected.y, expected.dx, expected.dw});
    }
  }

  TEST_CASE("pooling and its gradients") {
    Dice dice;
    for (int trial = 0; trial < 90; ++trial) {
      Shape image = {dice.between(1, 3), dice.between(1, trial % 10 == 1 ? 40 : 7)}, kernel;
      const WindowOptions options = dice.window(image, kernel, trial % 3 + 1);
      INFO(to_string(image), " with ", to_string(kernel), ", ", describe(options));
      const Array x = dice.array(image), dy = dice.array(windowed_shape(image, image[1], kernel, options));
      for (const Pool kind : {Pool::max, Pool::average}) {
        const Pooled expected = pool(kind, x, x, dy, kernel, options);
        const Function f = [&](X v) {
          return kind == Pool::max ? max_pool(v, kernel, options) : average_pool(v, kernel, options);
        };
        check_everywhere(with_pullback(f), {x, dy}, {expected.y, expected.dx}, kind == Pool::max);
      }
    }
  }

  TEST_CASE("factorisations of larger matrices satisfy their definitions") {
    std::mt19937 random(3);
    for (const std::int64_t n : {1, 2, 7, 33, 70}) {
      INFO("order ", n);
      const Var any = uniform(random, {2, n, n}).var(float64), b = uniform(random, {n, 3}).var(float64);
      const auto flipped = [](X m) { return swap_axes(m, -1, -2); };
      const Var definite = matmul(any, flipped(any)) / n + eye(n, float64), lower = cholesky(definite);
      const Eigensystem system = eigh(definite);
      const auto check_equal = [](X got, X wanted) { CHECK(disparity(got, array_of(wanted), 1e-9) == ""); };
      check_equal(matmul(any, solve(any, b)), stack({b, b}));
      check_equal(matmul(tril(lower), flipped(lower)), definite);
      check_equal(matmul(lower, solve_triangular(lower, b)), stack({b, b}));
      check_equal(matmul(system.vectors * unsqueeze(system.values, {-2}), flipped(system.vectors)), definite);
      check_equal(logdet(definite), sum(log(system.values), -1));
      check_equal(det(definite), prod(system.values, -1));
    }
  }

  TEST_CASE("short rows fold apart from their neighbours") {
    Dice dice;
    for (const std::int64_t columns : {2, 3, 4, 7, 8, 9, 20, 33, 129}) {
      INFO(columns, " columns");
      Array x = dice.array({37, columns});
      x({1, 0}) = kInf;
      x({6, columns - 1}) = kNaN;
      x({19, 1}) = -kInf;
      const auto extreme = [&](double sign) {
        return fold_to(x, {37, 1}, [sign](const Line& row) {
          double best = -kInf;
          for (const double v : row) best = std::isnan(v) || sign * v > best ? sign * v : best;
          return sign * best;
        });
      };
      const Function f = [](X v) { return Vars{sum(v, 1, true), reduce_max(v, 1, true), reduce_min(v, 1, true)}; };
      check_everywhere(f, {x}, {fold_to(x, {37, 1}, total), extreme(1), extreme(-1)});
    }
  }

  TEST_CASE("broadcasts and reductions over any axes") {
    Dice dice;
    for (int trial = 0; trial < 60; ++trial) {
      Shape shape(dice.between(1, 4)), kept = shape;
      Axes axes;
      for (std::int64_t& size : shape) size = dice.between(1, 6);
      shape[dice.between(0, std::ssize(shape) - 1)] = dice.between(1, trial % 6 == 0 ? 3000 : 90);
      for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        const bool reduced = dice.between(0, 1) == 0 || (axes.empty() && axis + 1 == std::ssize(shape));
        kept[axis] = reduced ? 1 : shape[axis];
        if (reduced) axes.push_back(axis);
      }
      INFO(to_string(shape), " over ", to_string(axes));
      const Array x = dice.array(shape), scale = dice.array(kept);
      const Array scaled = elementwise({x, scale}, [](const Line& v) { return v[0] * v[1]; });
      const Array peaks = fold_to(scaled, kept, [](const Line& v) { return *std::max_element(v.begin(), v.end()); });
      const Function f = [&](X p, X q) { return Vars{p * q, sum(p * q, axes, true), reduce_max(p * q, axes, true)}; };
      check_everywhere(f, {x, scale}, {scaled, fold_to(scaled, kept, total), peaks});
    }
  }
}

}  // namespace spool::test
