#include <spool/eigen.hpp>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class X>
concept WrapsMatrix = requires(X&& x) {
  wrap(std::forward<X>(x));
};
static_assert(WrapsMatrix<Eigen::MatrixXd&> && WrapsMatrix<const Eigen::Array3f&> &&
              WrapsMatrix<Eigen::Map<RowMatrix>>);
static_assert(!WrapsMatrix<Eigen::MatrixXd> && !WrapsMatrix<const Eigen::MatrixXd> &&
              !WrapsMatrix<Eigen::Ref<const RowMatrix>>);
static_assert(!WrapsMatrix<decltype(RowMatrix() * 2)> && !WrapsMatrix<Eigen::MatrixXcd&>);

template <class X>
concept ViewsAsMatrix = requires(X&& x) {
  as_matrix<float>(std::forward<X>(x));
};
static_assert(ViewsAsMatrix<Tensor&> && !ViewsAsMatrix<Tensor>);

template <class X>
void check_same_elements(X&& x, const Shape& shape) {
  const Tensor wrapped = wrap(x);
  REQUIRE(wrapped.shape() == shape);
  CHECK(wrapped.address() == x.data());
  Numbers expected;
  for (Eigen::Index i = 0; i < x.rows(); ++i) {
    for (Eigen::Index j = 0; j < x.cols(); ++j) expected.push_back(x(i, j));
  }
  CHECK(wrapped.to_vector() == expected);
}

TEST_CASE_TEMPLATE("Eigen's matrices and their parts are wrapped in place", Matrix, Eigen::MatrixXd, RowMatrix) {
  Matrix m(3, 4);
  for (int i = 0; i < 12; ++i) m.data()[i] = i;
  check_same_elements(m, {3, 4});
  check_same_elements(m.transpose(), {4, 3});
  check_same_elements(m.block(1, 1, 2, 3), {2, 3});
  check_same_elements(m.row(1), {4});
  check_same_elements(m.col(2).tail(2), {2});
  check_same_elements(m.diagonal(), {3});
  check_same_elements(m.array(), {3, 4});
  check_same_elements(Eigen::Map<Matrix, 0, Eigen::Stride<6, 2>>(m.data(), 2, 2), {2, 2});
  check_same_elements(Eigen::Ref<const Matrix>(m), {3, 4});

  wrap(m.topRightCorner(2, 2)).copy_from(matrix<double>({{-1, -2}, {-3, -4}}));
  CHECK(m(0, 3) == -2);
  CHECK(m(1, 2) == -3);
  CHECK_FALSE(wrap(std::as_const(m)).is_writable());
  CHECK_FALSE(wrap(std::as_const(m).col(0)).is_writable());
  CHECK_FALSE(wrap(Eigen::Map<const Matrix>(m.data(), 2, 2)).is_writable());

  const Tensor product = matmul(wrap(m), wrap(m.transpose())).value();
  CHECK((as_matrix<double>(product) == m.lazyProduct(m.transpose())));
  Matrix empty(0, 3);
  CHECK(wrap(empty).shape() == Shape{0, 3});
}

TEST_CASE("a wrapped matrix can keep itself alive") {
  auto m = std::make_shared<Eigen::Vector2f>(1, 2);
  const Tensor x = wrap(*m, m);
  CHECK(m.use_count() == 2);
  m.reset();
  CHECK(x.to_vector() == Numbers{1, 2});
}

TEST_CASE("a tensor with any strides is an Eigen Map") {
  const Tensor x = matrix<double>({{1, 2, 3}, {4, 5, 6}});
  for (const Tensor& view : {x, x.transposed({1, 0}), x.sliced(1, 1, 3), x.sliced(0, 1, 2).broadcast_to({4, 3}),
                             wrap(&x.data<double>()[5], {2, 2}, {{-3, -2}}), x.reshaped({6}), scalar(7.0)}) {
    const MatrixMap<double> map = as_matrix<double>(view);
    CHECK(map.data() == view.address());
    CHECK(map.cols() == (view.rank() == 2 ? view.shape()[1] : 1));
    const RowMatrix copy = map;
    CHECK(Numbers(copy.data(), copy.data() + copy.size()) == view.to_vector());
  }
  const Tensor cube = x.reshaped({1, 2, 3});
  CHECK_REFUSES(as_matrix<float>(x), "expected float32", "float64[2, 3]");
  CHECK_REFUSES(as_matrix<double>(cube), "at most two axes");
}

}  // namespace
}  // namespace spool::testing
