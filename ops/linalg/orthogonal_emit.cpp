// Householder's QR and the one-sided Jacobi SVD, in the kernel IR.
#include "linalg/elimination.hpp"
#include "linalg/orthogonal.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

ir::Value column_product(const EmittedMatrix& a, const ir::Value& p, const ir::Value& q, const ir::Value& first = 0) {
  const ir::Sum sum(a.code(), a.first.dtype(), a.rows);
  a.code().loop("i", first, a.rows, [&](const ir::Value& i) { sum.add(a(i, p) * a(i, q)); });
  return sum.total();
}

void scale_column(const EmittedMatrix& a, const ir::Value& j, const ir::Value& factor, const ir::Value& first = 0) {
  a.code().loop("i", first, a.rows, [&](const ir::Value& i) { a(i, j) *= factor; });
}

// Divides `count` elements by the largest of them, which keeps their squares in range, and gives that.
ir::Value normalize_elements(const ir::Array& first, std::int64_t count, std::int64_t stride) {
  ir::Builder& code = first.code();
  const ir::Reference largest = code.variable("largest", first.dtype(), 0);
  code.loop("i", count, [&](const ir::Value& i) {
    const ir::Value size = abs(first[i * stride]);
    largest = where(size > largest, size, largest);
  });
  const ir::Value scale = named("scale", where(largest > 0, largest, 1));
  code.loop("i", count, [&](const ir::Value& i) { first[i * stride] /= scale; });
  return scale;
}

// Overwrites `a` with Q. Until then, each column holds its reflection's vector below the diagonal.
void orthogonalize(const Emission& call, const EmittedMatrix& a, const EmittedMatrix& r) {
  ir::Builder& code = a.code();
  const std::int64_t n = a.columns;
  const ir::Array scales = EmittedMatrix::local(call, "scales", 1, n).first;
  const ir::Array taus = EmittedMatrix::local(call, "taus", 1, n).first;
  const auto reflect_later_columns = [&](const ir::Value& k) {
    code.loop("j", k + 1, n, [&](const ir::Value& j) {
      const ir::Value below = column_product(a, k, j, k + 1), along = named("along", taus[k] * (a(k, j) + below));
      a(k, j) -= along;
      code.loop("i", k + 1, a.rows, [&](const ir::Value& i) { a(i, j) -= along * a(i, k); });
    });
  };
  code.loop("k", n, [&](const ir::Value& k) { scales[k] = normalize_elements(a.first + k, a.rows, n); });
  fill(r.first, r.size(), 0);
  code.loop("k", n, [&](const ir::Value& k) {
    const ir::Value below = column_product(a, k, k, k + 1), top = a(k, k), length = sqrt(top * top + below);
    const ir::Value pivot = named("pivot", where(below == 0, top, where(top < 0, length, -length)));
    taus[k] = where(below == 0, 0, (pivot - top) / pivot);
    scale_column(a, k, where(below == 0, 0, 1 / (top - pivot)), k + 1);
    code.loop("i", k, [&](const ir::Value& i) { r(i, k) = a(i, k) * scales[k]; });
    r(k, k) = pivot * scales[k];
    reflect_later_columns(k);
  });
  code.loop("step", n, [&](const ir::Value& step) {
    const ir::Value k = n - 1 - step, tau = taus[k];
    reflect_later_columns(k);
    code.loop("i", k, [&](const ir::Value& i) { a(i, k) = 0; });
    a(k, k) = 1 - tau;
    scale_column(a, k, -tau, k + 1);
    const ir::Value sign = named("sign", math("copysign", 1, r(k, k)));
    scale_column(a, k, sign);
    code.loop("j", k, n, [&](const ir::Value& j) { r(k, j) *= sign; });
  });
}

// Rotates pairs of columns of `a`, whose largest element is 1, until all are orthogonal. `v` gathers the rotations.
void separate_columns(const EmittedMatrix& a, const EmittedMatrix& v, const ir::Value& item) {
  const double epsilon = epsilon_of(a.first.dtype());
  fill_identity(v);
  sweep_pairs(a.code(), a.columns, item, [&](const ir::Value& p, const ir::Value& q, const ir::Reference& done) {
    const ir::Value pp = column_product(a, p, p), qq = column_product(a, q, q), pq = column_product(a, p, q);
    // A column that is only noise would shrink for ever, and never be orthogonal.
    const ir::Value matters = pp > std::pow(epsilon, 4) && qq > std::pow(epsilon, 4);
    a.code().when(matters && abs(pq) > 2 * std::sqrt(a.rows) * epsilon * sqrt(pp) * sqrt(qq), [&] {
      const JacobiRotation rotation(pp, qq, pq);
      rotation.apply(a.first + p, a.first + q, a.rows, a.columns);
      rotation.apply(v.first + p, v.first + q, v.rows, v.columns);
      done = false;
    });
  });
}

// Puts the longest columns first, and makes the largest component of each column of `v` positive.
void sort_columns(const EmittedMatrix& a, const EmittedMatrix& v, const EmittedMatrix& lengths) {
  ir::Builder& code = a.code();
  code.loop("j", a.columns, [&](const ir::Value& j) {
    const ir::Value scale = normalize_elements(a.first + j, a.rows, a.columns);
    lengths.first[j] = scale * sqrt(column_product(a, j, j));
  });
  code.loop("j", a.columns, [&](const ir::Value& j) {
    const ir::Reference longest = code.variable("longest", ir::kIndex, j);
    code.loop("k", j + 1, a.columns,
              [&](const ir::Value& k) { longest = where(lengths.first[k] > lengths.first[longest], k, longest); });
    const ir::Value chosen = longest;
    for (const EmittedMatrix& matrix : {a, v, lengths}) matrix.swap_columns(j, chosen);
    const ir::Value sign = sign_of_peak(v, j);
    scale_column(a, j, sign);
    scale_column(v, j, sign);
  });
}

void merge_values(const Emission& call, const EmittedMatrix& given, const EmittedMatrix& u, const ir::Array& values,
                  const EmittedMatrix& v) {
  ir::Builder& code = call.code;
  const double noise = singular_value_noise(v.rows) * epsilon_of(values.dtype());
  code.loop("k", 1, v.rows, [&](const ir::Value& k) {
    const ir::Reference reach = code.variable("reach", values.dtype(), 0);
    code.loop("i", u.rows, [&](const ir::Value& i) {
      code.loop("j", v.rows,
                [&](const ir::Value& j) { reach += noise * abs(u(i, k) * code.widen(given(i, j)) * v(j, k)); });
    });
    const ir::Value own = values[k], above = values[k - 1], gap = above - own;
    const ir::Value tied = gap <= 4 * epsilon_of(call.dtype()) * own || gap <= 2 * reach;
    values[k] = where(above == 0 || own <= reach, 0, where(tied, above, own));
  });
}

// Gives `factorize` a finite matrix to overwrite with the first output, and room for each later one.
void for_each_finite_matrix(const Emission& call,
                            FunctionRef<void(const ir::Value&, std::span<const EmittedMatrix>)> factorize) {
  for_each_matrix(call, [&](const ir::Value& item) {
    const std::int64_t n = call.shape().back();
    std::vector<EmittedMatrix> results;
    for (const Type& result : call.results) {
      const bool is_vector = std::ssize(result.shape) < call.rank();
      results.push_back(EmittedMatrix::local(call, "work", is_vector ? 1 : result.shape[call.rank() - 2], n));
    }
    results[0].read(call.input(0, "a"), item);
    call.code.when(
        results[0].is_finite(), [&] { factorize(item, results); },
        [&] {
          for (const EmittedMatrix& result : results) fill(result.first, result.size(), kNotANumber);
        });
    for (std::size_t j = 0; j < results.size(); ++j) results[j].write(call.output_arrays[j], item);
  });
}

}  // namespace

void emit_qr(const Emission& call) {
  for_each_finite_matrix(call, [&](const ir::Value&, auto results) { orthogonalize(call, results[0], results[1]); });
}

void emit_svd(const Emission& call) {
  for_each_finite_matrix(call, [&](const ir::Value& item, std::span<const EmittedMatrix> results) {
    const EmittedMatrix &a = results[0], &values = results[1], &v = results[2];
    const ir::Value scale = normalize_elements(a.first, a.size(), 1);
    separate_columns(a, v, item);
    sort_columns(a, v, values);
    // This also finds columns of U for the singular values that are zero.
    orthogonalize(call, a, EmittedMatrix::local(call, "triangle", v.rows, v.rows));
    call.code.loop("j", v.rows, [&](const ir::Value& j) { values.first[j] *= scale; });
    merge_values(call, {call.input(0, "a") + item * a.size(), a.rows, a.columns}, a, values.first, v);
  });
}

}  // namespace spool::detail
