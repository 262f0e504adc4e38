// Householder QR, then Golub and Kahan's bidiagonalisation and implicitly shifted QR steps.
#include "solvers/linear/factored_svd.hpp"

#include <Eigen/Core>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

using Eigen::Index;
using Matrix = Eigen::MatrixXd;

// The reflection I - weight·v·vᵀ, with v = (1, tail), takes a vector to `length` times the first axis.
struct Reflection {
  double weight;
  double length;
};

// Overwrites the vector's tail with that of v.
Reflection make_reflection(double head, double* tail, Index count) {
  Eigen::Map<Eigen::VectorXd> rest(tail, count);
  const double square = rest.squaredNorm();
  if (square < std::numeric_limits<double>::min()) return {0, head};
  const double length = -std::copysign(std::sqrt(head * head + square), head);
  rest *= 1 / (head - length);
  return {(length - head) / length, length};
}

// Clears column k in the rows from `first` up to `end`, by a reflection of those and row k.
void clear_column(Matrix& matrix, Index k, Index first, Index end) {
  auto tail = matrix.col(k).segment(first, end - first);
  const Reflection reflection = make_reflection(matrix(k, k), tail.data(), tail.size());
  matrix(k, k) = reflection.length;
  for (Index j = k + 1; reflection.weight != 0 && j < matrix.cols(); ++j) {
    auto column = matrix.col(j).segment(first, end - first);
    const double share = reflection.weight * (matrix(k, j) + tail.dot(column));
    matrix(k, j) -= share;
    column -= share * tail;
  }
  tail.setZero();
}

struct Givens {
  Givens(double a, double b) : length(std::sqrt(a * a + b * b)) {
    if (length < std::numeric_limits<double>::min()) return;
    cosine = a / length;
    sine = b / length;
  }

  double length;
  double cosine = 1;
  double sine = 0;
};

void turn(double cosine, double sine, double& a, double& b) {
  const double first = cosine * a + sine * b;
  b = cosine * b - sine * a;
  a = first;
}

}  // namespace

FactoredSvd::FactoredSvd(std::size_t rows, std::size_t columns, const std::function<void(const AddRow&)>& give_rows)
    : values_(columns), projections_(columns) {
  if (columns == 0) return;
  // Rows beyond the first n are folded into a triangle a batch at a time, which stays in the cache. A wide matrix gets
  // one row of zeros, which makes its bidiagonal form square.
  constexpr std::size_t kBatch = 256;
  const auto n = static_cast<Index>(columns), order = static_cast<Index>(std::min(columns, rows + 1));
  const bool folds = rows > columns;
  Matrix matrix = Matrix::Zero(folds ? n + static_cast<Index>(std::min(rows, kBatch)) : order, n + 1);
  Index next = folds ? n : 0;
  const auto fold = [&] {
    for (Index k = 0; k < n; ++k) clear_column(matrix, k, n, next);
    next = n;
  };
  give_rows([&](const Vector& row) {
    if (next == matrix.rows()) fold();
    for (Index j = 0; j <= n; ++j) matrix(next, j) = row[j];
    ++next;
  });
  if (folds) fold();

  Vector above(order);
  Eigen::VectorXd shares(order);
  for (Index k = 0; k < order; ++k) {
    clear_column(matrix, k, k + 1, order);
    values_[k] = matrix(k, k);
    projections_[k] = matrix(k, n);
    if (k + 1 == order) break;
    Vector v(n - k - 1);
    for (Index j = k + 1; j < n; ++j) v[j - k - 1] = matrix(k, j);
    const Reflection reflection = make_reflection(std::exchange(v[0], 1), v.data() + 1, n - k - 2);
    above[k] = reflection.length;
    const Index height = order - k - 1;
    auto share = shares.head(height);
    share.setZero();
    for (Index j = k + 1; j < n; ++j) share += reflection.weight * v[j - k - 1] * matrix.col(j).segment(k + 1, height);
    for (Index j = k + 1; j < n; ++j) matrix.col(j).segment(k + 1, height) -= v[j - k - 1] * share;
    reflections_.push_back(std::move(v));
    weights_.push_back(reflection.weight);
  }
  diagonalise(std::move(above));
}

// `above` holds the elements over the diagonal, and then a zero.
void FactoredSvd::diagonalise(Vector above) {
  constexpr double kNegligible = std::numeric_limits<double>::epsilon() / 2;
  constexpr std::size_t kMaxSweepsEach = 100;
  const double unit = std::max(largest_magnitude(values_), largest_magnitude(above));
  if (!std::isnormal(unit)) return;
  values_ = scaled(std::move(values_), 1 / unit);
  above = scaled(std::move(above), 1 / unit);
  for (std::size_t last = above.size() - 1, sweeps = 0; last > 0; ++sweeps) {
    if (sweeps > kMaxSweepsEach * above.size()) fail("least_squares: the Jacobian's singular values did not converge");
    std::size_t first = last;
    while (first > 0 && std::abs(above[first - 1]) > kNegligible && std::abs(values_[first - 1]) > kNegligible) --first;
    // Beside a zero on the diagonal, rotations of rows push the element out to the right.
    double stray = first > 0 ? std::exchange(above[first - 1], 0) : 0;
    for (std::size_t j = first; j <= last && std::abs(stray) > kNegligible; ++j) {
      const Givens rotation(values_[j], std::exchange(stray, 0));
      values_[j] = rotation.length;
      turn(rotation.cosine, rotation.sine, projections_[j], projections_[first - 1]);
      turn(rotation.cosine, rotation.sine, above[j], stray);
    }
    if (first == last) {
      --last;
    } else {
      sweep(above, first, last);
    }
  }
  values_ = scaled(std::move(values_), unit);
}

// One QR step with Wilkinson's shift, which chases a bulge down the diagonal.
void FactoredSvd::sweep(Vector& above, std::size_t first, std::size_t last) {
  Vector& diagonal = values_;
  const double before = last - 1 > first ? above[last - 2] : 0, coupling = diagonal[last - 1] * above[last - 1];
  const double corner = diagonal[last] * diagonal[last] + above[last - 1] * above[last - 1];
  const double gap = (diagonal[last - 1] * diagonal[last - 1] + before * before - corner) / 2;
  const double denominator = gap + std::copysign(std::hypot(gap, coupling), gap);
  const double shift = denominator == 0 ? corner : corner - coupling * coupling / denominator;
  double lead = diagonal[first] * diagonal[first] - shift, bulge = diagonal[first] * above[first];
  for (std::size_t k = first; k < last; ++k) {
    const Givens right(lead, std::exchange(bulge, 0));
    if (k > first) above[k - 1] = right.length;
    turn(right.cosine, right.sine, diagonal[k], above[k]);
    turn(right.cosine, right.sine, bulge, diagonal[k + 1]);
    rotations_.push_back({k, right.cosine, right.sine});

    const Givens left(diagonal[k], std::exchange(bulge, 0));
    diagonal[k] = left.length;
    turn(left.cosine, left.sine, above[k], diagonal[k + 1]);
    turn(left.cosine, left.sine, bulge, above[k + 1]);
    turn(left.cosine, left.sine, projections_[k], projections_[k + 1]);
    lead = above[k];
  }
}

void FactoredSvd::reflect(std::size_t k, Vector& x) const {
  const Eigen::Map<const Eigen::VectorXd> v(reflections_[k].data(), std::ssize(reflections_[k]));
  Eigen::Map<Eigen::VectorXd> part(x.data() + k + 1, v.size());
  part -= weights_[k] * v.dot(part) * v;
}

Vector FactoredSvd::times_v(Vector x) const {
  for (auto each = rotations_.rbegin(); each != rotations_.rend(); ++each)
    turn(each->cosine, -each->sine, x[each->index], x[each->index + 1]);
  for (std::size_t k = reflections_.size(); k-- > 0;) reflect(k, x);
  return x;
}

Vector FactoredSvd::times_v_transposed(Vector x) const {
  for (std::size_t k = 0; k < reflections_.size(); ++k) reflect(k, x);
  for (const Rotation& each : rotations_) turn(each.cosine, each.sine, x[each.index], x[each.index + 1]);
  return x;
}

}  // namespace spool::detail
