#include "linalg/factorisations_emit.hpp"

#include "linalg/elimination.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// Gives `body` the index of each matrix of input 0, and a copy of it to work in.
void for_each_copy(const Emission& call, FunctionRef<void(const ir::Value&, const EmittedMatrix&)> body) {
  const ir::Array a = call.input(0, "a");
  for_each_matrix(call, [&](const ir::Value& item) {
    const EmittedMatrix work = EmittedMatrix::local(call, "work", call.shape().back(), call.shape().back());
    work.read(a, item);
    body(item, work);
  });
}

// Result `j` of one matrix, as a place to work in. `finish` must then be called.
struct WorkingResult : EmittedMatrix {
  WorkingResult(const Emission& call, std::size_t j, const char* name, const ir::Value& item, std::int64_t height,
                std::int64_t width)
      : EmittedMatrix{call.output(j, name) + item * (height * width), height, width}, target(first) {
    if (call.code.target().widens) first = local(call, name, height, width).first;
  }
  void finish() const {
    if (code().target().widens) copy(first, target, size());
  }

  ir::Array target;
};

void read_symmetric_part(const Emission& call, const ir::Value& item, const EmittedMatrix& to) {
  ir::Builder& code = call.code;
  const EmittedMatrix a{call.input(0, "a") + item * to.size(), to.rows, to.rows};
  code.loop("i", to.rows, [&](const ir::Value& i) {
    code.loop("j", to.rows,
              [&](const ir::Value& j) { to(i, j) = code.widen(a(i, j)) * 0.5 + code.widen(a(j, i)) * 0.5; });
  });
}

// Overwrites `b` with the solution for one triangle of `a`.
void substitute(const EmittedMatrix& a, bool lower, const EmittedMatrix& b, const ir::Value& item) {
  ir::Builder& code = a.code();
  code.loop("step", a.rows, [&](const ir::Value& step) {
    const ir::Value i = lower ? step : a.rows - 1 - step;
    code.fail_if(a(i, i) == 0, ir::Status::singular_matrix, kSingular, item);
    code.loop("j", b.columns, [&](const ir::Value& j) {
      const ir::Reference rest = code.variable("rest", b.first.dtype(), b(i, j));
      code.loop("k", lower ? 0 : i + 1, lower ? i : a.rows,
                [&](const ir::Value& k) { rest -= code.widen(a(i, k)) * b(k, j); });
      b(i, j) = rest / code.widen(a(i, i));
    });
  });
}

WorkingResult right_hand_side(const Emission& call, const ir::Value& item) {
  WorkingResult b(call, 0, "y", item, call.shape().back(), call.shape(1).back());
  b.read(call.input(1, "b"), item);
  return b;
}

// One step of Jacobi's method, which makes a(p, q) zero. The columns of `vectors` gather the rotations.
void rotate_away(const EmittedMatrix& a, const EmittedMatrix& vectors, const ir::Value& p, const ir::Value& q) {
  const ir::Value pp = a(p, p), qq = a(q, q), pq = a(p, q);
  const std::int64_t n = a.rows;
  const JacobiRotation rotation(pp, qq, pq);
  rotation.apply(a.first + p, a.first + q, n, n);
  rotation.apply(a.first + p * n, a.first + q * n, n, 1);
  rotation.apply(vectors.first + p, vectors.first + q, n, n);
  a(p, p) = pp - rotation.tangent * pq;
  a(q, q) = qq + rotation.tangent * pq;
  a(p, q) = 0;
  a(q, p) = 0;
}

void diagonalize(const EmittedMatrix& a, const EmittedMatrix& vectors, const ir::Value& item) {
  fill_identity(vectors);
  sweep_pairs(a.code(), a.rows, item, [&](const ir::Value& p, const ir::Value& q, const ir::Reference& done) {
    const ir::Value noise = epsilon_of(a.first.dtype()) / 4 * sqrt(abs(a(p, p))) * sqrt(abs(a(q, q)));
    a.code().when(!(abs(a(p, q)) <= noise), [&] {
      rotate_away(a, vectors, p, q);
      done = false;
    });
  });
}

// Makes the values ascend, and each vector's largest component positive. `values` is one row.
void sort_eigensystem(const EmittedMatrix& values, const EmittedMatrix& vectors) {
  ir::Builder& code = values.code();
  const std::int64_t n = vectors.rows;
  code.loop("j", n, [&](const ir::Value& j) {
    const ir::Reference lowest = code.variable("lowest", ir::kIndex, j);
    code.loop("k", j + 1, n,
              [&](const ir::Value& k) { lowest = where(values.first[k] < values.first[lowest], k, lowest); });
    const ir::Value chosen = lowest, kept = values.first[j];
    values.first[j] = values.first[chosen];
    values.first[chosen] = kept;
    vectors.swap_columns(j, chosen);
    const ir::Value sign = sign_of_peak(vectors, j);
    code.loop("i", n, [&](const ir::Value& i) { vectors(i, j) *= sign; });
  });
}

}  // namespace

void emit_det(const Emission& call) {
  for_each_copy(call, [&](const ir::Value& item, const EmittedMatrix& a) {
    call.output(0, "y")[item] = cast(emit_determinant(a), call.dtype());
  });
}

void emit_log_det(const Emission& call) {
  for_each_copy(call, [&](const ir::Value& item, const EmittedMatrix& a) {
    eliminate(a);
    const ir::Reference sum = call.code.variable("sum", a.first.dtype(), 0);
    call.code.loop("i", a.rows, [&](const ir::Value& i) { sum += log(abs(a(i, i))); });
    call.output(0, "y")[item] = cast(sum, call.dtype());
  });
}

void emit_solve(const Emission& call) {
  for_each_copy(call, [&](const ir::Value& item, const EmittedMatrix& a) {
    const WorkingResult b = right_hand_side(call, item);
    eliminate(a, &b);
    substitute(a, false, b, item);
    b.finish();
  });
}

void emit_triangular_solve(const Emission& call) {
  const std::int64_t n = call.shape().back();
  for_each_matrix(call, [&](const ir::Value& item) {
    const WorkingResult b = right_hand_side(call, item);
    substitute({call.input(0, "a") + item * (n * n), n, n}, call.flag("lower"), b, item);
    b.finish();
  });
}

void emit_cholesky(const Emission& call) {
  ir::Builder& code = call.code;
  const std::int64_t n = call.shape().back();
  for_each_matrix(call, [&](const ir::Value& item) {
    const WorkingResult l(call, 0, "y", item, n, n);
    read_symmetric_part(call, item, l);
    const auto reduced = [&](const ir::Value& i, const ir::Value& j) -> ir::Value {
      const ir::Reference rest = code.variable("rest", l.first.dtype(), l(i, j));
      code.loop("k", j, [&](const ir::Value& k) { rest -= l(i, k) * l(j, k); });
      return rest;
    };
    code.loop("i", n, [&](const ir::Value& i) {
      code.loop("j", i, [&](const ir::Value& j) { l(i, j) = reduced(i, j) / l(j, j); });
      const ir::Value pivot = reduced(i, i);
      code.fail_if(pivot <= 0, ir::Status::not_positive_definite, kNotPositiveDefinite, item);
      l(i, i) = sqrt(pivot);
      code.loop("j", i + 1, n, [&](const ir::Value& j) { l(i, j) = 0; });
    });
    l.finish();
  });
}

void emit_eigh(const Emission& call) {
  ir::Builder& code = call.code;
  const std::int64_t n = call.shape().back();
  for_each_matrix(call, [&](const ir::Value& item) {
    const EmittedMatrix a = EmittedMatrix::local(call, "work", n, n);
    const WorkingResult values(call, 0, "values", item, 1, n), vectors(call, 1, "vectors", item, n, n);
    read_symmetric_part(call, item, a);
    const auto decompose = [&] {
      diagonalize(a, vectors, item);
      code.loop("j", n, [&](const ir::Value& j) { values.first[j] = a(j, j); });
      sort_eigensystem(values, vectors);
      // Values that only rounding separates become equal, because the gradient would divide by that noise.
      code.loop("j", 1, n, [&](const ir::Value& j) {
        const ir::Value own = values.first[j], below = values.first[j - 1];
        values.first[j] = where(own - below <= 8 * epsilon_of(call.dtype()) * abs(own), below, own);
      });
    };
    code.when(a.is_finite(), decompose, [&] {
      fill(values.first, n, std::numeric_limits<double>::quiet_NaN());
      fill(vectors.first, n * n, std::numeric_limits<double>::quiet_NaN());
    });
    values.finish();
    vectors.finish();
  });
}

}  // namespace spool::detail
