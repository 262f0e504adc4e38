// A host that is built for AVX2, and uses the same templates of Eigen and fmt as the library. Eigen aligns and frees
// its matrices differently there, so a linker that mixed the two copies would corrupt the heap.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <spool/format.hpp>
#include <spool/ops/linalg.hpp>

namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

bool agree(const char* what, const spool::Var& ours, const Matrix& theirs) {
  const std::vector<double> values = ours.to_vector();
  const bool close = Eigen::Map<const Matrix>(values.data(), theirs.rows(), theirs.cols()).isApprox(theirs, 1e-10);
  if (!close) fmt::print(stderr, "{} differs at size {}\n", what, theirs.rows());
  return close;
}

bool decompositions_agree(Eigen::Index size) {
  Matrix a(size, size);
  for (Eigen::Index i = 0; i < size; ++i) {
    for (Eigen::Index j = 0; j < size; ++j) a(i, j) = (i == j) + 1.0 / (1 + i + j);
  }
  const spool::Var same = spool::tensor<double>({a.data(), a.data() + a.size()}, {size, size});

  const Eigen::PartialPivLU<Matrix> lu(Eigen::Map<const Matrix>(a.data(), size, size));
  Matrix factor = a;
  const bool definite = Eigen::LLT<Eigen::Ref<Matrix>>(factor).info() == Eigen::Success;
  factor.triangularView<Eigen::StrictlyUpper>().setZero();
  return definite && agree("cholesky", spool::cholesky(same), factor) &&
         agree("det", spool::det(same), Matrix::Constant(1, 1, lu.determinant())) &&
         agree("inverse", spool::inverse(same), lu.inverse());
}

}  // namespace

int main() {
  if (!SPOOL_CPU_SUPPORTS("avx2") || !SPOOL_CPU_SUPPORTS("fma")) return SPOOL_SKIP_STATUS;
  const std::string printed = fmt::format("{:.6g} {:>12}", 1.0 / 3, spool::tensor<double>({0.25, 2}));
  if (printed != "0.333333    [0.25, 2]") {
    fmt::print(stderr, "fmt printed {}\n", printed);
    return 1;
  }
  return decompositions_agree(3) && decompositions_agree(37) && decompositions_agree(150) ? 0 : 1;
}
