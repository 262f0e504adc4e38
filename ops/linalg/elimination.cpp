#include "linalg/elimination.hpp"

#include "linalg/factorisations_emit.hpp"

namespace spool::detail {
namespace {

constexpr int kMaxJacobiSweeps = 64;

void swap_elements(const ir::Reference& a, const ir::Reference& b) {
  const ir::Value kept = a;
  a = b;
  b = kept;
}

}  // namespace

void EmittedMatrix::swap_rows(const ir::Value& a, const ir::Value& b, const ir::Value& skipped) const {
  code().loop("j", skipped, columns, [&](const ir::Value& j) { swap_elements((*this)(a, j), (*this)(b, j)); });
}

void EmittedMatrix::swap_columns(const ir::Value& a, const ir::Value& b, const ir::Value& skipped) const {
  code().loop("i", skipped, rows, [&](const ir::Value& i) { swap_elements((*this)(i, a), (*this)(i, b)); });
}

void EmittedMatrix::subtract_row(const ir::Value& target, const ir::Value& factor, const ir::Value& source,
                                 const ir::Value& skipped) const {
  code().loop("j", skipped, columns, [&](const ir::Value& j) { (*this)(target, j) -= factor * (*this)(source, j); });
}

void EmittedMatrix::subtract_column(const ir::Value& target, const ir::Value& factor, const ir::Value& source) const {
  code().loop("i", rows, [&](const ir::Value& i) { (*this)(i, target) -= factor * (*this)(i, source); });
}

ir::Value EmittedMatrix::is_finite() const {
  const ir::Reference finite = code().variable("all_finite", boolean, true);
  code().loop("i", size(), [&](const ir::Value& i) { finite = finite && isfinite(first[i]); });
  return finite;
}

void for_each_matrix(const Emission& call, ir::Builder::LoopBody body) {
  call.code.parallel_loop("item", product(call.shape(), 0, call.rank() - 2), body);
}

ir::Value eliminate(const EmittedMatrix& a, const EmittedMatrix* b) {
  ir::Builder& code = a.code();
  const ir::Reference sign = code.variable("sign", a.first.dtype(), 1);
  code.loop("k", a.rows, [&](const ir::Value& k) {
    const ir::Reference best = code.variable("pivot_row", ir::kIndex, k);
    const ir::Reference largest = code.variable("largest", a.first.dtype(), abs(a(k, k)));
    code.loop("i", k + 1, a.rows, [&](const ir::Value& i) {
      const ir::Value size = abs(a(i, k)), is_larger = size > largest;
      best = where(is_larger, i, best);
      largest = where(is_larger, size, largest);
    });
    code.when(best != k, [&] {
      a.swap_rows(k, best, k);
      if (b) b->swap_rows(k, best);
      sign = -sign;
    });
    code.loop("i", k + 1, a.rows, [&](const ir::Value& i) {
      // Under a pivot of zero there are only zeros and NaNs.
      const ir::Value factor = named("factor", where(a(k, k) == 0, a(i, k), a(i, k) / a(k, k)));
      a.subtract_row(i, factor, k, k + 1);
      if (b) b->subtract_row(i, factor, k);
    });
  });
  return sign;
}

ir::Value emit_product_in_range(ir::Builder& code, DType dtype, std::int64_t count,
                                FunctionRef<ir::Value(const ir::Value&)> factor) {
  // Within this factor of 1, the product of two numbers is in the range of any float.
  constexpr double kUnit = 0x1p60;
  const auto is_large = [](const ir::Value& x) { return abs(x) > kUnit && isfinite(x); };
  const auto is_small = [](const ir::Value& x) { return abs(x) < 1 / kUnit && x != 0; };
  const ir::Reference product = code.variable("product", dtype, 1), moderate = code.variable("moderate", boolean, true);
  code.loop("i", count, [&](const ir::Value& i) {
    product *= factor(i);
    moderate = moderate && abs(product) <= kUnit && abs(product) >= 1 / kUnit;
  });
  code.rarely(!moderate, [&] {
    const ir::Reference exponent = code.variable("exponent", ir::kIndex, 0);
    const auto scale_while = [&](const ir::Reference& x, int step, FunctionRef<ir::Value()> condition) {
      code.while_loop(condition, [&] {
        x *= step > 0 ? 1 / kUnit : kUnit;
        exponent += step;
      });
    };
    const auto normalize = [&](const ir::Reference& x) {
      scale_while(x, 1, [&] { return is_large(x); });
      scale_while(x, -1, [&] { return is_small(x); });
    };
    product = 1;
    code.loop("i", count, [&](const ir::Value& i) {
      const ir::Reference scaled = code.variable("scaled", dtype, factor(i));
      normalize(scaled);
      product *= scaled;
      normalize(product);
    });
    scale_while(product, 1, [&] { return exponent < 0; });
    scale_while(product, -1, [&] { return exponent > 0; });
  });
  return product;
}

ir::Value emit_determinant(const EmittedMatrix& a) {
  const ir::Value sign = eliminate(a);
  return sign * emit_product_in_range(a.code(), a.first.dtype(), a.rows, [&](const ir::Value& i) { return a(i, i); });
}

void fill_identity(const EmittedMatrix& a) {
  fill(a.first, a.size(), 0);
  a.code().loop("i", a.rows, [&](const ir::Value& i) { a(i, i) = 1; });
}

ir::Value sign_of_peak(const EmittedMatrix& a, const ir::Value& j) {
  const ir::Reference peak = a.code().variable("peak", ir::kIndex, 0);
  a.code().loop("i", 1, a.rows, [&](const ir::Value& i) { peak = where(abs(a(i, j)) > abs(a(peak, j)), i, peak); });
  return named("sign", math("copysign", 1, a(peak, j)));
}

JacobiRotation::JacobiRotation(const ir::Value& pp, const ir::Value& qq, const ir::Value& pq) {
  const ir::Value gap = named("gap", qq / 2 - pp / 2);
  tangent = named("tangent", pq / (gap + math("copysign", math("hypot", gap, pq), gap)));
  cosine = named("cosine", 1 / math("hypot", 1, tangent));
  sine = named("sine", tangent * cosine);
}

void JacobiRotation::apply(const ir::Array& p, const ir::Array& q, std::int64_t count, std::int64_t step) const {
  p.code().loop("i", count, [&](const ir::Value& i) {
    const ir::Reference left = p[i * step], right = q[i * step];
    const ir::Value x = left, y = right;
    left = cosine * x - sine * y;
    right = sine * x + cosine * y;
  });
}

void sweep_pairs(ir::Builder& code, std::int64_t count, const ir::Value& item,
                 FunctionRef<void(const ir::Value&, const ir::Value&, const ir::Reference&)> visit) {
  const ir::Reference done = code.variable("done", boolean, false), sweeps = code.variable("sweeps", ir::kIndex, 0);
  const auto sweep = [&] {
    code.fail_if(sweeps == kMaxJacobiSweeps, ir::Status::no_convergence, kNoConvergence, item);
    sweeps += 1;
    done = true;
    code.loop("p", count, [&](const ir::Value& p) {
      code.loop("q", p + 1, count, [&](const ir::Value& q) { visit(p, q, done); });
    });
  };
  code.while_loop([&] { return !done; }, sweep);
}

}  // namespace spool::detail
