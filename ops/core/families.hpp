// The built-in operators, by family. A program links only the families whose operators it names.
#pragma once

#include <string_view>
#include <vector>

#include "op/op_def.hpp"

namespace spool::detail {

using OpList = std::vector<OpDef>;

// Each of these runs once, so it is optimised for size.
SPOOL_COLD OpList vector_operators();
SPOOL_COLD OpList scalar_operators();
SPOOL_COLD OpList logic_and_cast_operators();
SPOOL_COLD OpList selecting_operators();
SPOOL_COLD OpList reduction_operators();
SPOOL_COLD OpList norm_at_zero_operators();
SPOOL_COLD OpList cumulative_operators();
SPOOL_COLD OpList ordering_operators();
SPOOL_COLD OpList view_operators();
SPOOL_COLD OpList slicing_operators();
SPOOL_COLD OpList gathering_operators();
SPOOL_COLD OpList arranging_operators();
SPOOL_COLD OpList product_operators();
SPOOL_COLD OpList narrow_operators();
SPOOL_COLD OpList einsum_operators();
SPOOL_COLD OpList factorisation_operators();
SPOOL_COLD OpList cofactor_operators();
SPOOL_COLD OpList repeated_eigenvalue_operators();
SPOOL_COLD OpList orthogonal_operators();
SPOOL_COLD OpList sparse_operators();
SPOOL_COLD OpList fourier_operators();
SPOOL_COLD OpList softmax_operators();
SPOOL_COLD OpList normalization_operators();
SPOOL_COLD OpList convolution_operators();
SPOOL_COLD OpList pooling_operators();
SPOOL_COLD OpList random_operators();

struct Family {
  OpList (*define)();
  /// Its operators' names, with spaces between them.
  std::string_view names;

  constexpr bool has(std::string_view name) const {
    for (std::size_t start = 0, end = 0; start < names.size(); start = end + 1) {
      end = std::min(names.find(' ', start), names.size());
      if (names.substr(start, end - start) == name) return true;
    }
    return false;
  }
};

inline constexpr Family kFamilies[] = {
    {vector_operators,
     "Add Sub Mul Div ChainMul ChainDiv AbsorbingMul Neg Sign Abs Floor Ceil Round Square Cube CubeGradient Reciprocal "
     "Sqrt Exp Expm1 Log Log1p Sin Cos Tanh Erf Erfc Sigmoid Softplus Relu GeluSlope Gelu Equal Less LessOrEqual "
     "Greater GreaterOrEqual Where"},
    {scalar_operators,
     "Pow Cbrt Hypot Exp2 Log2 Log10 Tan Asin Acos Atan Atan2 Sinh Cosh Asinh Acosh Atanh Polygamma Lgamma Gamma Fmod "
     "Remainder CopySign"},
    {logic_and_cast_operators, "And Or Xor Not Cast"},
    {selecting_operators, "Max Min MaxGradient MinGradient Clip"},
    {reduction_operators, "ReduceSum ReduceMean ReduceProd ReduceL2 ReduceLogSumExp ReduceMax ReduceMin"},
    {norm_at_zero_operators, "NormAtZero NormAtZeroGradient"},
    {cumulative_operators, "CumSum Recurrence"},
    {ordering_operators, "ArgMax ArgMin ArgSort TopK"},
    {view_operators, "StopGradient Reshape Flatten Squeeze Unsqueeze Transpose Expand ExpandGradient Shape"},
    {slicing_operators, "Slice SliceGradient Concat"},
    {gathering_operators, "Gather GatherElements ScatterElements"},
    {arranging_operators, "Range Split Tile Pad Trilu"},
    {product_operators, "MatMul"},
    {narrow_operators, "Dequantize Quantize NarrowMatMul NarrowGather"},
    {einsum_operators, "Einsum"},
    {factorisation_operators, "Det LogDet Cholesky Eigh Solve TriangularSolve Inverse"},
    {cofactor_operators, "Cofactor"},
    {repeated_eigenvalue_operators, "EigenBlocks BlockSylvester BlockEigenvalues BlockEigenvaluesGradient"},
    {orthogonal_operators, "Qr Svd"},
    {sparse_operators, "SparseSolve"},
    {fourier_operators, "Fft"},
    {softmax_operators, "Softmax LogSoftmax SoftmaxGradient CrossEntropy CrossEntropyGradient SoftmaxCrossEntropyLoss"},
    {normalization_operators, "Standardize StandardizeGradient LayerNormalization BatchNormalization"},
    {convolution_operators, "Conv ConvInputGradient ConvWeightGradient ConvTranspose"},
    {pooling_operators, "MaxPool MaxPoolGradient MaxPoolSelect AveragePool AveragePoolGradient"},
    {random_operators, "Random ExampleKey Dropout"},
};

/// A name that no family has does not compile.
constexpr const Family& family_of(std::string_view name) {
  const Family* family = kFamilies;
  while (!family->has(name)) ++family;
  return *family;
}

/// What `Define` gives, made once. It is never destroyed, so that graphs in static storage stay usable to the end.
template <auto Define>
const auto& defined_once() {
  static const auto* const definition = new auto(Define());
  return *definition;
}

}  // namespace spool::detail
