// The classes of Eigen that would lose derivatives and have no replacement. On Reals and Duals they do not compile.
#pragma once

#include <Eigen/Eigenvalues>
#include <spool/detail/eigen/values.hpp>

// Declares the class, in case its module is included later, and specialises it. `PARAMETERS` and `ARGUMENTS` are those
// after the first.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a declaration.
#define SPOOL_REFUSE(Class, Concept, PARAMETERS, ARGUMENTS, message)                    \
  template <class First SPOOL_UNWRAP PARAMETERS>                                        \
  class Class;                                                                          \
  template <spool::detail::eigen::Concept First SPOOL_UNWRAP PARAMETERS>                \
  class Class<First SPOOL_UNWRAP ARGUMENTS> {                                           \
    static_assert(spool::detail::kNever<First>, "spool cannot differentiate " message); \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define SPOOL_UNWRAP(...) __VA_ARGS__

namespace Eigen {

// clang-format off
SPOOL_REFUSE(RealSchur, HoldsActive, (), (), "RealSchur: use EigenSolver or HessenbergDecomposition");
SPOOL_REFUSE(ComplexSchur, HoldsActive, (), (), "ComplexSchur: use EigenSolver on a real matrix");
SPOOL_REFUSE(ComplexEigenSolver, HoldsActive, (), (), "ComplexEigenSolver: use EigenSolver on a real matrix");
SPOOL_REFUSE(RealQZ, HoldsActive, (), (), "RealQZ: use EigenSolver on b.lu().solve(a)");
SPOOL_REFUSE(GeneralizedEigenSolver, HoldsActive, (), (), "GeneralizedEigenSolver: use GeneralizedSelfAdjointEigenSolver, or EigenSolver on b.lu().solve(a)");

SPOOL_REFUSE(MatrixFunctionReturnValue, HoldsActive, (), (), "a matrix's sin(), cos(), sinh(), cosh() or matrixFunction(): use exp(), which for [[0, a], [-a, 0]] holds the cosine and sine of a");
SPOOL_REFUSE(MatrixComplexPowerReturnValue, HoldsActive, (), (), "a complex power of a matrix: use pow() with a real matrix and exponent");
SPOOL_REFUSE(MatrixPower, HoldsActive, (), (), "MatrixPower: use the matrix's pow()");
SPOOL_REFUSE(MatrixPowerAtomic, HoldsActive, (), (), "MatrixPowerAtomic: use the matrix's pow()");

SPOOL_REFUSE(DGMRES, HoldsActive, (, class P), (, P), "DGMRES: use GMRES or BiCGSTAB");
SPOOL_REFUSE(IDRS, HoldsActive, (, class P), (, P), "IDRS: use GMRES or BiCGSTAB");
SPOOL_REFUSE(IDRSTABL, HoldsActive, (, class P), (, P), "IDRSTABL: use GMRES or BiCGSTAB");
SPOOL_REFUSE(BiCGSTABL, HoldsActive, (, class P), (, P), "BiCGSTABL: use GMRES or BiCGSTAB");

namespace internal {
SPOOL_REFUSE(AmbiVector, Active, (, class I), (, I), "a pruned sparse product or a triangular solve with a sparse right-hand side: prune the product after assigning it, or make the right-hand side dense");
}  // namespace internal
// clang-format on

// A solver that names one of these as its preconditioner uses the plain one. Lookup may still instantiate the class, so
// only its constructor refuses.
template <class Scalar, class StorageIndex>
class IncompleteLUT;
template <spool::detail::eigen::Active S, class StorageIndex>
class IncompleteLUT<S, StorageIndex> {
 public:
  explicit IncompleteLUT(const auto&...) {
    static_assert(spool::detail::kNever<S>,
                  "spool cannot differentiate IncompleteLUT alone: use it as a preconditioner");
  }
};

template <class Scalar, int Half, class Ordering>
class IncompleteCholesky;
template <spool::detail::eigen::Active S, int Half, class Ordering>
class IncompleteCholesky<S, Half, Ordering> {
 public:
  explicit IncompleteCholesky(const auto&...) {
    static_assert(spool::detail::kNever<S>,
                  "spool cannot differentiate IncompleteCholesky alone: use it as a preconditioner");
  }
};

}  // namespace Eigen

#undef SPOOL_UNWRAP
#undef SPOOL_REFUSE
