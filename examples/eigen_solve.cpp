// A templated function that knows nothing of spool, with an Eigen solve inside, on double, Real and Dual.
#include <Eigen/Dense>
#include <spool/eigen.hpp>
#include <spool/spool.hpp>

#include "expect.hpp"

namespace {

constexpr int kSprings = 5;

/// How far the end of a chain of springs moves under a load on it. The first spring hangs from a wall.
template <class T>
T deflection(const T* stiffness) {
  using Matrix = Eigen::Matrix<T, kSprings, kSprings>;
  using Vector = Eigen::Matrix<T, kSprings, 1>;
  Matrix system = Matrix::Zero();
  for (int i = 0; i < kSprings; ++i) {
    system(i, i) += stiffness[i];
    if (i == 0) continue;
    system(i - 1, i - 1) += stiffness[i];
    system(i - 1, i) = system(i, i - 1) = -stiffness[i];
  }
  const Vector displacement = system.ldlt().solve(Vector::Unit(kSprings - 1));
  return displacement[kSprings - 1];
}

}  // namespace

int main() {
  using spool::Real;
  using Forward = spool::Dual<double, kSprings>;
  const std::vector<double> stiffness = {4, 2, 5, 1, 8};

  const double plain = deflection(stiffness.data());

  spool::Tape tape;
  const std::vector<Real> watched = tape.watch(stiffness);
  const Real taped = deflection(watched.data());
  const std::vector<Real> gradient = tape.gradient(taped, watched);

  std::vector<Forward> seeded;
  for (int i = 0; i < kSprings; ++i) seeded.push_back(Forward::variable(stiffness[i], i));
  const Forward pushed = deflection(seeded.data());

  // Springs in series stretch by Σ 1/k.
  const auto agree = [](double a, double b) { return std::abs(a - b) < 1e-12; };
  double exact = 0;
  for (int i = 0; i < kSprings; ++i) {
    exact += 1 / stiffness[i];
    const double slope = -1 / (stiffness[i] * stiffness[i]);
    std::cout << "spring " << i << ": reverse " << gradient[i] << ", forward " << pushed.tangent(i) << '\n';
    expect(agree(gradient[i].value(), slope) && agree(pushed.tangent(i), slope), "both are -1/k²");
  }
  expect(agree(plain, exact) && agree(taped.value(), exact) && agree(pushed.value(), exact),
         "all three types give the deflection Σ 1/k");
}
