#include "import/fixed_tables.hpp"

#include <algorithm>
#include <cmath>

#include "restore/editor.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::onnx {
namespace {

template <class Test>
bool test_elements(const Tensor& tensor, const Test& test) {
  return visit_float(tensor.dtype(), [&]<class T>(T) -> bool { return test(tensor.data<T>()); });
}

// The first rows of a table that has a row for each position.
class PositionRows {
 public:
  template <class Elements>
  PositionRows(const Elements& elements, std::int64_t rows, std::int64_t row_step, std::int64_t column_step)
      : width_(std::ssize(elements) / rows) {
    // Later rows lose precision as the angles grow. The first two may be zeros, for padding or a class token.
    constexpr std::int64_t kMaxRows = 64, kReserved = 2;
    for (std::int64_t row = rows >= kMinRows + 2 * kReserved ? kReserved : 0; row < std::min(rows, kMaxRows); ++row) {
      for (std::int64_t column = 0; column < width_; ++column)
        values_.push_back(elements[row * row_step + column * column_step]);
    }
  }

  bool is_sinusoidal() const {
    if (rows() < kMinRows || std::equal(values_.begin() + width_, values_.end(), values_.begin())) return false;
    return has_paired_columns() || has_wave_columns();
  }

 private:
  /// Any three numbers fit some sinusoid, so the test needs more rows than that.
  static constexpr std::int64_t kMinRows = 4;

  std::int64_t rows() const { return std::ssize(values_) / width_; }
  double at(std::int64_t row, std::int64_t column) const { return values_[row * width_ + column]; }

  // With a cosine for each sine, a row's mean square is a half, even if the positions lie on a grid.
  bool has_paired_columns() const {
    for (std::int64_t row = 0; row < rows(); ++row) {
      double squares = 0;
      for (std::int64_t column = 0; column < width_; ++column) squares += at(row, column) * at(row, column);
      if (!(std::abs(squares / static_cast<double>(width_) - 0.5) <= 3e-3)) return false;
    }
    return peak() <= 1;
  }

  // A wave of frequency w has x[n - 1] + x[n + 1] = 2 cos(w) x[n]. The tolerance allows for half precision.
  bool has_wave_columns() const {
    const double tolerance = peak() == 1 ? 2e-2 : 4e-3 * peak();
    for (std::int64_t column = 0; column < width_; ++column) {
      const auto neighbours = [&](std::int64_t row) { return at(row - 1, column) + at(row + 1, column); };
      double products = 0, squares = 0;
      for (std::int64_t row = 1; row + 1 < rows(); ++row) {
        products += at(row, column) * neighbours(row);
        squares += at(row, column) * at(row, column);
      }
      const double factor = squares == 0 ? 0 : products / squares;
      for (std::int64_t row = 1; row + 1 < rows(); ++row) {
        if (!(std::abs(neighbours(row) - factor * at(row, column)) <= tolerance)) return false;
      }
    }
    return true;
  }

  double peak() const {
    double largest = 0;
    for (const double value : values_) largest = std::max(largest, std::abs(value));
    return largest;
  }

  std::int64_t width_;
  std::vector<double> values_;
};

}  // namespace

int non_unit_axes(const Tensor& tensor) {
  return tensor.rank() - static_cast<int>(std::count(tensor.shape().begin(), tensor.shape().end(), 1));
}

bool is_mask(const Tensor& tensor) {
  return test_elements(tensor, [&](auto x) {
    constexpr double kHugelyNegative = -1e9;
    if (std::any_of(x.begin(), x.end(), [](double value) { return value <= kHugelyNegative || std::isinf(value); }))
      return true;
    const auto set = std::find_if(x.begin(), x.end(), [](double value) { return value != 0; });
    return non_unit_axes(tensor) >= 2 && !is_uniform(tensor) &&
           std::all_of(set, x.end(), [&](double value) { return value == 0 || value == *set; });
  });
}

bool is_sinusoidal(const Tensor& tensor) {
  if (non_unit_axes(tensor) < 2) return false;
  std::int64_t last = 1;
  for (const std::int64_t size : tensor.shape()) last = size == 1 ? last : size;
  // The positions may come before the channels or after them.
  return test_elements(tensor, [&](auto x) {
    return PositionRows(x, tensor.size() / last, last, 1).is_sinusoidal() ||
           PositionRows(x, last, 1, last).is_sinusoidal();
  });
}

bool is_positive_and_decreasing(const Tensor& tensor) {
  return test_elements(tensor, [](auto x) {
    return x.back() > 0 && std::adjacent_find(x.begin(), x.end(), std::less_equal()) == x.end();
  });
}

}  // namespace spool::detail::onnx
