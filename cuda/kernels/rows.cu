// Kernels that make a few passes over each row. They round where the CPU's do.
#include <spool/detail/pointwise/definitions.hpp>
#include <spool/detail/pointwise/scalar.hpp>

#include "cpu/row_range.hpp"
#include "kernels/rows.hpp"

namespace spool::detail::cuda {
namespace {

// One row, as a member of its team sees it. The whole block must call sum(), mean() and peak() together, so a team
// that has run out of rows gets one with no elements.
template <class T>
class Row {
 public:
  using S = Scalar<T>;

  __device__ Row(const RowArguments& p, const Member& member, std::int64_t index)
      : p_(p), member_(member), index_(index), length_(index < p.count ? p.length : 0) {}

  __device__ std::int64_t index() const { return index_; }
  __device__ S x(std::int64_t k) const { return static_cast<const T*>(p_.x)[index_ * length_ + k]; }
  __device__ S dy(std::int64_t k) const { return static_cast<const T*>(p_.dy)[index_ * length_ + k]; }

  template <class Term>
  __device__ double sum(Term term) const {
    double total = 0;
    for (std::int64_t k = member_.lane(); k < length_; k += p_.teams.lanes) total += term(k).v;
    return member_.fold(total, [](double a, double b) { return a + b; });
  }

  template <class Term>
  __device__ double mean(Term term) const {
    return sum(term) / static_cast<double>(p_.length);
  }

  template <class Term>
  __device__ S peak(Term term) const {
    const auto larger = [](S a, S b) { return pointwise::Max::value(a, b).v; };
    T peak = -std::numeric_limits<T>::infinity();
    for (std::int64_t k = member_.lane(); k < length_; k += p_.teams.lanes) peak = larger(peak, term(k));
    return member_.fold(peak, larger);
  }

  template <class Term>
  __device__ void write(Term term) const {
    for (std::int64_t k = member_.lane(); k < length_; k += p_.teams.lanes)
      static_cast<T*>(p_.output)[index_ * length_ + k] = term(k).v;
  }

  __device__ bool is_leader() const { return member_.lane() == 0; }

  // Negative if there is no such row, or if its label is out of range, which this reports.
  __device__ std::int64_t label() const {
    if (index_ >= p_.count) return -1;
    const std::int64_t label = p_.labels[index_];
    if (label >= 0 && label < length_) return label;
    if (is_leader()) report(p_, p_.code, label, length_);
    return -1;
  }

 private:
  const RowArguments& p_;
  const Member& member_;
  std::int64_t index_, length_;
};

template <class T, class Body>
__device__ void for_each_row(const RowArguments& p, Body body) {
  if (__syncthreads_or(is_stopped(p)) != 0) return;
  const Member member(p.teams);
  member.for_each_result(p.count, [&](std::int64_t index) { body(Row<T>(p, member, index)); });
}

template <class T>
struct Exponentials {
  __device__ explicit Exponentials(const Row<T>& row)
      : row(row),
        peak(row.peak([&](std::int64_t k) { return row.x(k); })),
        total(row.sum([&](std::int64_t k) { return exp(shifted(k)); })) {}

  __device__ Scalar<T> shifted(std::int64_t k) const { return row.x(k) - peak; }
  __device__ Scalar<T> share(std::int64_t k) const { return exp(shifted(k)) * (1 / total); }

  const Row<T>& row;
  Scalar<T> peak, total;
};

template <class T>
struct RowMoments {
  __device__ RowMoments(const Row<T>& row, double epsilon) : row(row) {
    const auto variance_now = [&] { return row.mean([&](std::int64_t k) { return centred(k) * centred(k); }); };
    mean = row.mean([&](std::int64_t k) { return row.x(k); });
    double variance = variance_now(), own = 1;
    // The extra passes have barriers, so if one row needs them the whole block runs them. The other rows keep their
    // moments.
    const bool ordinary = is_ordinary_row<T>(mean.v, variance + epsilon);
    if (__syncthreads_or(!ordinary) != 0) {
      const double peak = row.peak([&](std::int64_t k) { return abs(row.x(k)); }).v;
      if (!ordinary) unit = row_unit<T>(peak, epsilon);
      mean = row.mean([&](std::int64_t k) { return row.x(k) * unit; });
      const double error = row.mean([&](std::int64_t k) { return centred(k); });
      if (!ordinary) residual = error;
      variance = variance_now();
      own = variance == 0 && unit.v < 1 ? 1 : unit.v;
    }
    const double inverse = 1 / std::sqrt(variance + epsilon * own * own);
    factor = inverse;
    scale = inverse * own;
  }

  __device__ Scalar<T> centred(std::int64_t k) const { return (row.x(k) * unit - mean) - residual; }
  __device__ Scalar<T> standardized(std::int64_t k) const { return centred(k) * factor; }

  const Row<T>& row;
  Scalar<T> unit = 1, mean = 0, residual = 0, factor = 0;
  /// 1 / √(variance + epsilon).
  Scalar<T> scale = 0;
};

template <class T>
__device__ void softmax(const RowArguments& p) {
  for_each_row<T>(p, [](const Row<T>& row) {
    const Exponentials<T> exponentials(row);
    row.write([&](std::int64_t k) { return exponentials.share(k); });
  });
}

template <class T>
__device__ void log_softmax(const RowArguments& p) {
  for_each_row<T>(p, [](const Row<T>& row) {
    const Exponentials<T> exponentials(row);
    const Scalar<T> log_total = log(exponentials.total);
    row.write([&](std::int64_t k) { return exponentials.shifted(k) - log_total; });
  });
}

template <class T>
__device__ void softmax_gradient(const RowArguments& p) {
  for_each_row<T>(p, [](const Row<T>& row) {
    const Scalar<T> weighted = row.sum([&](std::int64_t k) { return chain_mul(row.dy(k), row.x(k)); });
    row.write([&](std::int64_t k) { return chain_mul(row.dy(k) - weighted, row.x(k)); });
  });
}

template <class T>
__device__ void cross_entropy(const RowArguments& p) {
  for_each_row<T>(p, [&](const Row<T>& row) {
    const Exponentials<T> exponentials(row);
    const std::int64_t label = row.label();
    if (label < 0 || !row.is_leader()) return;
    static_cast<T*>(p.output)[row.index()] = (log(exponentials.total) - exponentials.shifted(label)).v;
  });
}

template <class T>
__device__ void cross_entropy_gradient(const RowArguments& p) {
  for_each_row<T>(p, [&](const Row<T>& row) {
    const Exponentials<T> exponentials(row);
    const std::int64_t label = row.label();
    if (label < 0) return;
    const Scalar<T> dy = static_cast<const T*>(p.dy)[row.index()];
    row.write([&](std::int64_t k) { return chain_mul(dy, exponentials.share(k) - (k == label ? 1 : 0)); });
  });
}

template <class T>
__device__ void standardize(const RowArguments& p) {
  for_each_row<T>(p, [&](const Row<T>& row) {
    const RowMoments<T> moments(row, p.epsilon);
    row.write([&](std::int64_t k) { return moments.standardized(k); });
  });
}

template <class T>
__device__ void standardize_gradient(const RowArguments& p) {
  for_each_row<T>(p, [&](const Row<T>& row) {
    const RowMoments<T> moments(row, p.epsilon);
    const Scalar<T> mean_dy = row.mean([&](std::int64_t k) { return row.dy(k); });
    const Scalar<T> mean_dy_y = row.mean([&](std::int64_t k) { return chain_mul(row.dy(k), moments.standardized(k)); });
    row.write([&](std::int64_t k) {
      return chain_mul(row.dy(k) - mean_dy - chain_mul(mean_dy_y, moments.standardized(k)), moments.scale);
    });
  });
}

}  // namespace

SPOOL_FLOAT_KERNELS(softmax, RowArguments)
SPOOL_FLOAT_KERNELS(log_softmax, RowArguments)
SPOOL_FLOAT_KERNELS(softmax_gradient, RowArguments)
SPOOL_FLOAT_KERNELS(cross_entropy, RowArguments)
SPOOL_FLOAT_KERNELS(cross_entropy_gradient, RowArguments)
SPOOL_FLOAT_KERNELS(standardize, RowArguments)
SPOOL_FLOAT_KERNELS(standardize_gradient, RowArguments)

}  // namespace spool::detail::cuda
