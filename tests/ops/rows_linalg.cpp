// The references here are the textbook formulas, which are exact enough for matrices of order three.
#include <cmath>
#include <complex>
#include <numbers>

#include "linalg/linear_solve.hpp"
#include "table.hpp"

namespace spool::test {
namespace {

using I = const Shape&;

Shape batch_of(const Array& a) { return without(without(a.shape, -1), -1); }
Shape at(Shape batch, std::int64_t row, std::int64_t column) {
  batch.push_back(row);
  batch.push_back(column);
  return batch;
}
std::int64_t rows_of(const Array& a) { return a.shape[a.rank() - 2]; }

// Applies `f` to one matrix of each input at a time. Each of its results has the shape `own`.
Array each_matrix(In x, I own, const std::function<Array(In)>& f) {
  std::vector<Shape> batches;
  for (const Array& a : x) batches.push_back(batch_of(a));
  Array result{common_shape(batches)};
  for_each_index(result.shape, [&](I batch) {
    Arrays matrices;
    for (const Array& a : x)
      matrices.push_back(generate({rows_of(a), a.shape.back()}, [&](I i) { return a(at(batch, i[0], i[1])); }));
    for (const double value : f(matrices).values) result.values.push_back(value);
  });
  result.shape.append(own.begin(), own.end());
  return result;
}

Array matrix_product(const Array& a, const Array& b) {
  return generate({a.shape[0], b.shape[1]}, [&](I i) {
    double sum = 0;
    for (std::int64_t k = 0; k < a.shape[1]; ++k) sum += a({i[0], k}) * b({k, i[1]});
    return sum;
  });
}

Array products(In x) {
  return each_matrix(x, {rows_of(x[0]), x[1].shape.back()}, [](In m) { return matrix_product(m[0], m[1]); });
}

// For a right operand that is a vector.
Reference on_column(const Reference& f) {
  return [f](In x) {
    const Array y = f({x[0], x[1].reshaped({x[1].shape[0], 1})})[0];
    return y.reshaped(without(y.shape, -1));
  };
}

double determinant(const Array& a);

double cofactor(const Array& a, std::int64_t row, std::int64_t column) {
  const Array rest = generate({a.shape[0] - 1, a.shape[0] - 1}, [&](I i) {
    return a({i[0] + (i[0] >= row), i[1] + (i[1] >= column)});
  });
  return ((row + column) % 2 == 0 ? 1 : -1) * determinant(rest);
}

double determinant(const Array& a) {
  double sum = a.values.empty() ? 1 : 0;
  for (std::int64_t k = 0; k < a.shape[0]; ++k) sum += a({0, k}) * cofactor(a, 0, k);
  return sum;
}

Array inverted(const Array& a) {
  return generate(a.shape, [&](I i) { return cofactor(a, i[1], i[0]) / determinant(a); });
}

Array symmetric(const Array& a) {
  return generate(a.shape, [&](I i) { return (a(i) + a({i[1], i[0]})) / 2; });
}

Array lower_factor(const Array& given) {
  const Array a = symmetric(given);
  Array l = filled_with(a.shape, 0);
  for_each_index(a.shape, [&](I i) {
    if (i[1] > i[0]) return;
    double rest = a(i);
    for (std::int64_t k = 0; k < i[1]; ++k) rest -= l({i[0], k}) * l({i[1], k});
    l(i) = i[0] == i[1] ? std::sqrt(rest) : rest / l({i[1], i[1]});
  });
  return l;
}

// The roots of the characteristic cubic, by Viète's trigonometric formula.
Array eigenvalues(const Array& given) {
  const Array a = symmetric(given);
  const double centre = (a({0, 0}) + a({1, 1}) + a({2, 2})) / 3;
  const Array b = generate(a.shape, [&](I i) { return a(i) - (i[0] == i[1] ? centre : 0); });
  const double radius = std::sqrt(total(elementwise(b, [](const Line& v) { return v[0] * v[0]; }).values) / 6);
  const double angle = std::acos(determinant(b) / std::pow(radius, 3) / 2) / 3;
  Array roots = generate(
      {3}, [&](I i) { return centre + 2 * radius * std::cos(angle + static_cast<double>(i[0]) * std::acos(-0.5)); });
  std::sort(roots.values.begin(), roots.values.end());
  return roots;
}

// The cofactors of A - λI are a multiple of v·vᵀ, whose largest diagonal entry marks the largest component.
Array eigenvectors(const Array& given) {
  return generate(given.shape, [a = symmetric(given), roots = eigenvalues(given)](I i) {
    const Array b = generate(a.shape, [&](I j) { return a(j) - (j[0] == j[1] ? roots({i[1]}) : 0); });
    const Line diagonal = {cofactor(b, 0, 0), cofactor(b, 1, 1), cofactor(b, 2, 2)};
    const auto largest = std::max_element(diagonal.begin(), diagonal.end(),
                                          [](double p, double q) { return std::abs(p) < std::abs(q); });
    return cofactor(b, largest - diagonal.begin(), i[0]) / *largest * std::sqrt(*largest / total(diagonal));
  });
}

Reference of_each(I own, Array (*f)(const Array&)) {
  return [=](In x) { return each_matrix(x, own, [f](In m) { return f(m[0]); }); };
}

// Solves with the diagonals from `lowest` to `highest`.
Reference solved(std::int64_t lowest = -9, std::int64_t highest = 9) {
  return [=](In x) {
    return each_matrix(x, {rows_of(x[1]), x[1].shape.back()}, [=](In m) {
      return matrix_product(
          inverted(
              generate(m[0].shape, [&](I i) { return i[1] - i[0] >= lowest && i[1] - i[0] <= highest ? m[0](i) : 0; })),
          m[1]);
    });
  };
}

// `terms` are the letters of each input, and last of the output.
Reference contracted(const std::vector<std::string>& terms) {
  return [terms](In x) {
    Shape sizes(4, 1);  // Of the letters i to l.
    for (std::size_t k = 0; k < x.size(); ++k) {
      for (int axis = 0; axis < x[k].rank(); ++axis) sizes[terms[k][axis] - 'i'] = x[k].shape[axis];
    }
    const auto select = [](I by_letter, const std::string& term) {
      Shape index;
      for (const char letter : term) index.push_back(by_letter[letter - 'i']);
      return index;
    };
    Array y = filled_with(select(sizes, terms.back()), 0);
    for_each_index(sizes, [&](I i) {
      double product = 1;
      for (std::size_t k = 0; k < x.size(); ++k) product *= x[k](select(i, terms[k]));
      y(select(i, terms.back())) += product;
    });
    return y;
  };
}

// Cofactors of order three are quadratic, so a central difference is their derivative.
Array cofactor_slopes(In m) {
  const auto moved = [&](double t) { return elementwise(m, [t](const Line& v) { return v[0] + t * v[1]; }); };
  return generate(m[0].shape,
                  [&](I i) { return (cofactor(moved(1), i[0], i[1]) - cofactor(moved(-1), i[0], i[1])) / 2; });
}

Array diagonals(const Array& a) {
  return generate(without(a.shape, -1), [&](I i) { return a({i[0], i[1], i[1]}); });
}

Array diagonal_matrices(const Array& values) {
  return generate({values.shape[0], 3, 3}, [&](I i) { return i[1] == i[2] ? values({i[0], i[1]}) : 0; });
}

// The operators that carry higher derivatives through repeated eigenvalues.
void add_block_rows(Rows& rows) {
  const Input any = data({kN, 3, 3}, -1, 1);
  const Function blocks = [](X m) {
    const Eigensystem system = eigh(stop_gradient(m));
    return applied("EigenBlocks", {}, 2)(Vars{m, system.values, system.vectors});
  };
  const Reference block_results = [](In x) -> Arrays {
    return {diagonal_matrices(of_each({3}, eigenvalues)(x)[0]), of_each({3, 3}, eigenvectors)(x)[0]};
  };
  // The steps keep the diagonal's elements well apart.
  const Function sylvester = [](X m, X r) { return applied("BlockSylvester")(m + 4 * cumsum(ones_like(m)), r); };
  const Reference solution = [](In x) {
    return generate(x[0].shape, [&](I i) {
      const double gap = x[0]({i[0], i[2], i[2]}) - x[0]({i[0], i[1], i[1]}) + 4 * static_cast<double>(i[2] - i[1]);
      return i[1] == i[2] ? 0 : x[1](i) / gap;
    });
  };
  rows.push_back({"EigenBlocks", blocks, {any}, block_results, {}, true});
  rows.push_back({"BlockSylvester", sylvester, {any, any}, solution, {}, true});
  rows.push_back({"BlockEigenvalues",
                  applied("BlockEigenvalues", {}, 2),
                  {any},
                  [](In x) -> Arrays {
                    return {diagonals(x[0]), filled_with(x[0].shape, 0)};
                  },
                  {{2, 3}}});
  rows.push_back(direct("BlockEigenvaluesGradient", {}, {any, any, data({kN, 3})},
                        [](In x) { return diagonal_matrices(x[2]); }, {{2, 3, 3}}));
}

// By Gram and Schmidt.
Array orthonormal_columns(const Array& a) {
  Array q = a;
  const auto dot = [&](std::int64_t j, std::int64_t k) {
    return total(generate({a.shape[0]}, [&](I i) { return q({i[0], j}) * q({i[0], k}); }).values);
  };
  for (std::int64_t j = 0; j < a.shape[1]; ++j) {
    for (std::int64_t k = 0; k <= j; ++k) {
      const double share = k < j ? dot(j, k) : 1 - 1 / std::sqrt(dot(j, j));
      for (std::int64_t i = 0; i < a.shape[0]; ++i) q({i, j}) -= share * q({i, k});
    }
  }
  return q;
}

Array flipped(const Array& a) {
  return generate({a.shape[1], a.shape[0]}, [&](I i) { return a({i[1], i[0]}); });
}

Array triangular_factor(const Array& a) { return matrix_product(flipped(orthonormal_columns(a)), a); }

// These three are for two columns, which one rotation makes orthogonal.
Array right_vectors(const Array& a) {
  const Array gram = matrix_product(flipped(a), a);
  const double angle = std::atan2(2 * gram({0, 1}), gram({0, 0}) - gram({1, 1})) / 2;
  const double c = std::cos(angle), s = std::sin(angle);
  const double first = -s > c ? -1 : 1, second = s > c ? -1 : 1;
  return {{2, 2}, {first * c, -second * s, first * s, second * c}};
}
Array left_vectors(const Array& a) { return orthonormal_columns(matrix_product(a, right_vectors(a))); }
Array singular_values(const Array& a) {
  const Array r = triangular_factor(matrix_product(a, right_vectors(a)));
  return {{2}, {r({0, 0}), r({1, 1})}};
}

void add_orthogonal_rows(Rows& rows) {
  const Reference qr_factors = [](In x) -> Arrays {
    return {of_each({4, 3}, orthonormal_columns)(x)[0], of_each({3, 3}, triangular_factor)(x)[0]};
  };
  rows.push_back({"Qr", applied("Qr", {}, 2), {dominant({kN, 4, 3})}, qr_factors, {{2, 3}}});
  for (const std::int64_t m : {2, 3}) {
    const Reference svd_factors = [m](In x) -> Arrays {
      return {of_each({m, 2}, left_vectors)(x)[0], of_each({2}, singular_values)(x)[0],
              of_each({2, 2}, right_vectors)(x)[0]};
    };
    rows.push_back({"Svd", applied("Svd", {}, 3), {data({kN, m, 2})}, svd_factors, {{3}}});
  }
}

void add_solver_rows(Rows& rows) {
  // The entries of a full matrix, column by column.
  const Function by_entries = [](X m, X b) {
    const Var positions = arange(9), values = reshape(swap_axes(m, -1, -2), {shape_of(m, 0, -2), 9});
    return applied("SparseSolve")(values, positions - positions / 3 * 3, positions / 3, b);
  };
  rows.push_back({"SparseSolve", by_entries, {dominant({kN, 3, 3}), data({kN, 3, 2})}, solved(), {}, true});
  rows.push_back({"SparseSolve", by_entries, {dominant({3, 3}), data({kN, 3, 2})}, solved(), {}, true});
  const Function implicitly = [](X m, X b) {
    const auto dense = [](const Function& multiply, X right) {
      const Var identity = expand(eye(3, right.dtype()), shape_of(right));
      return solve(multiply(identity), right);
    };
    return detail::solve_implicitly([&](X x) { return matmul(m, x); }, b, dense, detail::Symmetry::unknown);
  };
  rows.push_back({"LinearSolve", implicitly, {dominant({3, 3}), data({kN, 3, 3})}, solved(), {}, true});
}

Reference fourier_sums(bool inverse) {
  return [inverse](In x) {
    const std::int64_t n = rows_of(x[0]);
    return generate(x[0].shape, [&](I i) {
      std::complex<double> sum = 0;
      for (std::int64_t j = 0; j < n; ++j) {
        const double turns = static_cast<double>(j * i[1] % n) / static_cast<double>(inverse ? n : -n);
        sum += std::complex(x[0]({i[0], j, 0}), x[0]({i[0], j, 1})) * std::polar(1.0, 2 * std::numbers::pi * turns);
      }
      return (i[2] == 0 ? sum.real() : sum.imag()) / static_cast<double>(inverse ? n : 1);
    });
  };
}

Function summation(const char* equation) {
  return [equation](const Vars& x) { return einsum(equation, x); };
}

}  // namespace

Rows linalg_rows() {
  const Input a = dominant({kN, 3, 3}), any = data({kN, 3, 3}, -1, 1);
  const std::vector<Shape> oblong = {{2, 3}};
  Rows rows = {
      {"MatMul", matmul, {data({kN, 3}), data({3, 4})}, products, {{4, 2}}},
      {"MatMul", matmul, {data({2, kN}), data({kN, 3})}, products, {Shape()}},
      {"MatMul", matmul, {any, any}, products, {{2, 3, 3}}},
      {"MatMul", matmul, {data({kN, 2, 3}), data({3, 4})}, products},
      {"MatMul", matmul, {data({kN, 1, 2, 3}), data({2, 3, 2})}, products},
      {"MatMul", matmul, {data({2, kN, 3}), data({3})}, on_column(products), {{4}}},
      {"MatMul", matmul, {data({3}), data({kN, 3, 2})}, contracted({"j", "ijk", "ik"})},
      {"MatMul", matmul, {data({kN}), data({kN})}, contracted({"i", "i", ""})},
      {"Einsum",
       summation("ijk,ikl->lij"),
       {data({kN, 2, 3}), data({kN, 3, 2})},
       contracted({"ijk", "ikl", "lij"}),
       {{kN, 2, 4}}},
      {"Einsum",
       summation("ij,jk,k"),
       {data({2, kN}), data({kN, 3}), data({3})},
       contracted({"ij", "jk", "k", "i"}),
       {{2}}},
      {"Einsum", summation("...jj->...j"), {any}, contracted({"ijj", "ij"}), oblong},
      {"Det",
       det,
       {any},
       of_each({},
               [](const Array& m) {
                 return Array{{}, {determinant(m)}};
               }),
       oblong},
      {"LogDet",
       logdet,
       {a},
       of_each({},
               [](const Array& m) {
                 return Array{{}, {std::log(std::abs(determinant(m)))}};
               }),
       {{3}}},
      direct("Cofactor", {}, {a},
             of_each({3, 3},
                     [](const Array& m) { return generate(m.shape, [&](I i) { return cofactor(m, i[0], i[1]); }); }),
             oblong),
      {"Inverse", inverse, {a}, of_each({3, 3}, inverted), oblong},
      {"Cholesky", cholesky, {a}, of_each({3, 3}, lower_factor), oblong},
      {"Eigh",
       [](X m) {
         const Eigensystem system = eigh(m);
         return Vars{system.values, system.vectors};
       },
       {any},
       [](In x) -> Arrays {
         return {of_each({3}, eigenvalues)(x)[0], of_each({3, 3}, eigenvectors)(x)[0]};
       },
       oblong},
      {"Solve", solve, {a, any}, solved(), {{kN, 2, 2}}},
      {"Solve", solve, {dominant({2, 1, 3, 3}), data({kN, 3, 2})}, solved(), oblong},
      {"Solve", solve, {dominant({3, 3}), data({3, kN})}, solved()},
      {"Solve", solve, {a, data({3})}, on_column(solved()), {{2, 2}}},
      {"TriangularSolve", [](X m, X b) { return solve_triangular(m, b); }, {a, data({3, 2})}, solved(-9, 0), oblong},
      {"TriangularSolve",
       [](X m, X b) { return solve_triangular(m, b, false); },
       {a, data({3})},
       on_column(solved(0, 9))},
      direct("Cofactor", {}, {any, any},
             [](In x) {
               return each_matrix(x, {3, 3}, cofactor_slopes);
             },
             {{2, 3, 3}}),
  };
  add_block_rows(rows);
  add_orthogonal_rows(rows);
  add_solver_rows(rows);
  rows.push_back(direct("Fft", {}, {data({kN, 4, 2})}, fourier_sums(false), {{4, 3}}));
  rows.push_back(direct("Fft", {{"inverse", true}}, {data({2, kN, 2})}, fourier_sums(true), {{2}}));
  return rows;
}

}  // namespace spool::test
