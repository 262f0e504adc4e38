# Compiles what spool refuses on Eigen, all at once, and expects a message for each. The source is written here, since
# tools that read the project's sources could not compile it. Takes COMPILER, COMPILER_ID, INCLUDES and SOURCE.
set(text "#include <Eigen/Sparse>
#include <spool/eigen.hpp>
#include <unsupported/Eigen/IterativeSolvers>
#include <unsupported/Eigen/MatrixFunctions>
using namespace Eigen;
using spool::Real;
using Square = Matrix<Real, Dynamic, Dynamic>;
using Complex = Matrix<std::complex<Real>, Dynamic, Dynamic>;
using Packed = SparseMatrix<Real>;
void refused(Square a, Matrix<Real, 3, 1> v, Complex z, Packed s, Real x) {
")
set(expected)
macro(refuse words code)
  list(APPEND expected "${words}")
  string(APPEND text "  ${code};\n")
endmacro()

foreach(class RealSchur ComplexSchur ComplexEigenSolver RealQZ GeneralizedEigenSolver MatrixPower MatrixPowerAtomic)
  refuse("${class}: use" "sizeof(${class}<Square>)")
endforeach()
foreach(class DGMRES IDRS)
  refuse("${class}: use" "sizeof(${class}<Packed>)")
endforeach()
foreach(class IncompleteLUT IncompleteCholesky)
  refuse("${class} alone" "${class}<Real>()")
endforeach()
refuse("blueNorm" "v.blueNorm()")
refuse("hypotNorm" "v.hypotNorm()")
refuse("only on a segment" "v.makeHouseholderInPlace(x, x)")
refuse("matrixFunction" "a.cos()")
refuse("a complex power" "sizeof(MatrixComplexPowerReturnValue<Complex>)")
refuse("on complex numbers" "z.determinant()")
refuse("complex rotations" "sizeof(JacobiRotation<std::complex<Real>>)")
refuse("complex iterative solve" "sizeof(BiCGSTAB<SparseMatrix<std::complex<Real>>>)")
refuse("SparseQR's factors" "SparseQR<Packed, COLAMDOrdering<int>>().matrixR()")
refuse("sparse right-hand side" "s.triangularView<Lower>().solveInPlace(s)")

file(WRITE ${SOURCE} "${text}}\n")
list(FILTER INCLUDES EXCLUDE REGEX "^(/usr/include)?$")
list(TRANSFORM INCLUDES PREPEND -I)
if(COMPILER_ID MATCHES Clang)
  set(no_limit -ferror-limit=0)
endif()
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only -w ${no_limit} ${INCLUDES} ${SOURCE} ERROR_VARIABLE errors)
foreach(words IN LISTS expected)
  if(NOT errors MATCHES "error: static.assert[^\n]*spool[^\n]*${words}")
    message(SEND_ERROR "no static_assert says \"${words}\"")
  endif()
endforeach()
