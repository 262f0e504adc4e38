// Higher derivatives of Eigh where eigenvalues repeat.
//
// Equal eigenvalues form a block. Their vectors have no derivative, but the space that they span has, and so has the
// matrix Λ = Wᵀ·A·W for a basis W that follows those spaces. Λ is diagonal in value, and block diagonal in its
// derivatives. EigenBlocks and BlockSylvester give these to any order, and with them a simple eigenvalue and its
// vector.
//
// A symmetric function of a block's eigenvalues is smooth too. For its second derivative along a direction, the block
// splits into the eigenvalues and eigenvectors of that direction's own block. BlockEigenvalues and its gradient do
// that. As in reduce/norm_at_zero.cpp, an output that is zero, the heading, carries the direction from one to the
// other.
#include <spool/ops/linalg.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"
#include "linalg/factorisations.hpp"

namespace spool::detail {
namespace {

// Which eigenvalues on the diagonal of Λ are equal.
struct EqualEigenvalues {
  explicit EqualEigenvalues(const Var& blocks)
      : gaps(gaps_between(diagonal_of(blocks))), within(gaps == 0 || diagonal_mask(blocks)) {}

  /// For each eigenvalue, whether it has an equal.
  Var repeated() const { return sum(cast(within, int64), -1) > 1; }
  /// Those elements of a matrix that are in the blocks of repeated eigenvalues.
  Var only_repeated(const Var& a) const { return where(within && unsqueeze(repeated(), {-1}), a, 0); }

  Var gaps, within;
};

// The eigensystem of each repeated block of a direction, in that block's own place.
Eigensystem split_blocks(const EqualEigenvalues& equal, const Var& direction) {
  const Var blocks = cast(stop_gradient(equal.only_repeated(symmetric_part(direction))), float64);
  // Once scaled, a block has eigenvalues within ±1. Shifts that are 3 apart then keep the blocks in order.
  const Var size = sum(abs(blocks), {-2, -1}, true);
  const Var shifts = 3 * sum(cast(equal.gaps < 0, float64), -1);
  const Eigensystem system = eigh(op<"ChainDiv">({blocks, size}) + on_diagonal(shifts, blocks));
  return {cast((system.values - shifts) * squeeze(size, {-1}), direction.dtype()),
          cast(system.vectors, direction.dtype())};
}

// How the eigenvalues move along a direction.
Var eigenvalue_growth(const EqualEigenvalues& equal, const Var& direction) {
  return where(equal.repeated(), split_blocks(equal, direction).values, diagonal_of(direction));
}

// The matrix with the eigenvalues `weights` and, in the repeated blocks, the eigenvectors of `direction`. That holds
// only to second order, so those blocks get a zero whose slope in Λ is infinite: a higher derivative that needs more is
// then not finite, where it would otherwise be wrong.
Var turned_diagonal(const Var& blocks, const Var& weights, const Var& direction) {
  const EqualEigenvalues equal(blocks);
  const Var turn = split_blocks(equal, direction).vectors, turned = where(equal.repeated(), weights, 0);
  const Var zero = sum(sqrt(equal.only_repeated(blocks - stop_gradient(blocks))), -1);
  const Var marked = turned + op<"AbsorbingMul">({turned, zero});
  return equal.only_repeated(matmul(turn * unsqueeze(marked, {-2}), matrix_transpose(turn))) +
         on_diagonal(where(equal.repeated(), 0, weights), blocks);
}

// NaN where `direction` couples equal eigenvalues whose cotangents `g` differ, and otherwise 0. The function is not
// symmetric in those, so it has no second derivative.
Var mark_asymmetry(const EqualEigenvalues& equal, const Var& g, const Var& direction) {
  const Var magnitude = abs(g);
  const Var differ = abs(gaps_between(g)) > 1e-4 * (unsqueeze(magnitude, {-1}) + unsqueeze(magnitude, {-2}));
  return where(equal.within && differ && symmetric_part(direction) != 0, std::numeric_limits<double>::quiet_NaN(),
               zeros_like(direction));
}

Var sylvester(const Var& blocks, const Var& right) { return op<"BlockSylvester">({blocks, right}); }

Var eigen_blocks_gradient(const Backward& call) {
  const Var &blocks = call.results[0], &basis = call.results[1];
  Var inner = zeros_like(blocks);
  if (call.cotangents[1].defined()) inner = sylvester(blocks, matmul(matrix_transpose(basis), call.cotangents[1]));
  if (call.cotangents[0].defined()) inner = where(EqualEigenvalues(blocks).within, call.cotangents[0], inner);
  return symmetric_part(matmul(matmul(basis, inner), matrix_transpose(basis)));
}

void sylvester_vjp(const Backward& call, std::span<Var> gradients) {
  const Var adjoint = gradients[1] = sylvester(call[0], call.cotangent());
  if (!call.wanted[0]) return;
  const Var transposed = matrix_transpose(call.result());
  gradients[0] = where(EqualEigenvalues(call[0]).within, matmul(adjoint, transposed) - matmul(transposed, adjoint), 0);
}

Var block_eigenvalues_gradient(const Backward& call) {
  const Var &g = call.cotangents[0], &asked = call.cotangents[1];
  if (!g.defined()) return {};
  return asked.defined() ? turned_diagonal(call[0], g, asked)
                         : op<"BlockEigenvaluesGradient">({call[0], call.results[1], g});
}

void block_eigenvalues_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  apply(call, outputs);
  const EqualEigenvalues equal(call[0]);
  // The vectors turn to those of the direction before the diagonal is read. That changes no value, but a derivative
  // further out needs it. It holds only to second order, so the tangents get a zero whose curvature is infinite.
  const Var turn = split_blocks(equal, tangents[0]).vectors, repeated = equal.repeated();
  const auto turned = [&](const Var& a) { return sum(turn * matmul(equal.only_repeated(a), turn), -2); };
  const Var move = equal.only_repeated(call[0] - stop_gradient(call[0]));
  outputs[0] = where(repeated, stop_gradient(outputs[0]) + turned(move), outputs[0]);
  output_tangents[0] = where(repeated, turned(tangents[0]) + sum(pow(move, 1.5), -1), diagonal_of(tangents[0]));
  output_tangents[1] = equal.only_repeated(tangents[0]);
}

void block_gradient_vjp(const Backward& call, std::span<Var> gradients) {
  const EqualEigenvalues equal(call[0]);
  gradients[0] = mark_asymmetry(equal, call[2], call.cotangent());
  gradients[1] = equal.only_repeated(call.cotangent());
  gradients[2] = eigenvalue_growth(equal, call.cotangent());
}

void block_gradient_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  apply(call, outputs);
  const Var direction = tangents[1].defined() ? tangents[1] : zeros_like(call[0]);
  *output_tangents = mark_asymmetry(EqualEigenvalues(call[0]), call[2], direction);
  if (tangents[2].defined()) *output_tangents += turned_diagonal(call[0], tangents[2], direction);
}

// Every input is a matrix like the first, but for the one at `vector`.
void check_matrices(const Call& call, std::size_t vector = Arity::kAny) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Shape expected = square_matrices(call, i == vector ? 1 : 0).shape;
    call.require(may_equal(call.shape(i), expected), "input {} has shape {}, but must have {}", i, call.shape(i),
                 expected);
  }
}

OpDef on_blocks(OpDef definition) {
  definition.types = kFloats;
  definition.derivative.saves_inputs = InputSet::all();
  definition.derivative.saves_outputs = true;
  definition.batch = batch_as_leading_axis;
  definition.structure.axes = [](const Call& call, const Types& outputs) {
    return label_leading(call, outputs, call.rank() - 2, call.size());
  };
  return definition;
}

}  // namespace

Spectrum spectrum_through_blocks(const Var& a, const Var& values, const Var& vectors) {
  const Vars system = builtin<"EigenBlocks">().apply_all(Vars{a, values, vectors}, {}, 2);
  // Within a block of equal eigenvalues, the vectors rotate by 0 / 0. ChainDiv makes that 0 in value, with an infinite
  // derivative for any function that depends on the choice of vectors.
  const Var coupling = where(EqualEigenvalues(system[0]).within && !diagonal_mask(vectors), system[0], 0);
  return {builtin<"BlockEigenvalues">().apply_all(Vars{system[0]}, {}, 2)[0], system[1],
          op<"ChainDiv">({coupling, zeros({}, a.dtype())})};
}

// Eigh's own rule serves for a first derivative that nothing else can differentiate.
std::optional<Vars> unfold_eigh(const Call& call) {
  if (context.top && !context.top->below()) return std::nullopt;
  const DeviceScope ambient(device_of(call[0]));
  const Eigensystem plain = eigh(stop_gradient(call[0]));
  const Spectrum spectrum = spectrum_through_blocks(call[0], plain.values, plain.vectors);
  return Vars{spectrum.values, spectrum.basis + matmul(plain.vectors, spectrum.turn)};
}

Var is_read_with_its_vector(const Var& chosen, const Var& values_read, const Var& vectors_read) {
  return sum(cast(chosen && values_read > 0 && sum(vectors_read, -2) > 0, int64)) > 0;
}

// Between equal eigenvalues, V·f(λ)·Vᵀ has the slope f′(λ). The chain rule would make that of (f(λ) - f(λ)) / 0, and
// where f(λ) is zero the cotangents do not even show that a term is missing.
Verdict vet_eigh(const Backward& call, std::span<const Var> read) {
  if (!read[0].defined() || !read[1].defined()) return {};
  const Var repeated = sum(cast(gaps_between(stop_gradient(call.results[0])) == 0, int64), -1) > 1;
  return {is_read_with_its_vector(repeated, read[0], read[1]),
          "an eigenvalue is repeated, and is used with its vectors, which have no derivative there. For V·f(λ)·Vᵀ, use "
          "symmetric_function, symmetric_sqrt or symmetric_log"};
}

OpList repeated_eigenvalue_operators() {
  return {
      on_blocks(
          {.name = "EigenBlocks",
           .doc = "The results of Eigh for A, with the values as a diagonal matrix Λ. Equal values form a block of Λ, "
                  "within which the vectors are held still, so the derivatives exist at any A.",
           .signature = "A, values, vectors",
           .inputs = {3},
           .outputs = {2},
           .infer = [](const Call& call) -> Types {
             check_matrices(call, 1);
             return {call.type(), call.type()};
           },
           .lower = [](const Call& call) -> Vars {
             return {on_diagonal(call[1], call[2]), call[2]};
           },
           .derivative = {.vjp = first_input(eigen_blocks_gradient)}}),
      on_blocks({.name = "BlockSylvester",
                 .doc = "The X for which X·Λ - Λ·X equals R outside the blocks of Λ, and which is zero inside them.",
                 .signature = "Λ, R",
                 .inputs = {2},
                 .infer =
                     [](const Call& call) {
                       check_matrices(call);
                       return same_as_input(call);
                     },
                 .lower = [](const Call& call) -> Vars {
                   const EqualEigenvalues equal(call[0]);
                   return {op<"ChainDiv">({where(equal.within, 0, call[1]), equal.gaps})};
                 },
                 .derivative = {.vjp = sylvester_vjp}}),
      on_blocks(
          {.name = "BlockEigenvalues",
           .doc = "The diagonal of Λ, and zeros like Λ. With BlockEigenvaluesGradient, it gives a symmetric function "
                  "of equal eigenvalues its second derivative.",
           .signature = "Λ",
           .outputs = {2},
           .infer = [](const Call& call) -> Types {
             return {square_matrices(call, 1), call.type()};
           },
           .lower = [](const Call& call) -> Vars {
             return {diagonal_of(call[0]), zeros_like(call[0])};
           },
           .derivative = {.vjp = first_input(block_eigenvalues_gradient), .jvp = block_eigenvalues_jvp}}),
      on_blocks({.name = "BlockEigenvaluesGradient",
                 .doc = "dY as a diagonal matrix. The heading is the second output of BlockEigenvalues.",
                 .signature = "Λ, heading, dY",
                 .inputs = {3},
                 .infer =
                     [](const Call& call) {
                       check_matrices(call, 2);
                       return same_as_input(call);
                     },
                 .lower = [](const Call& call) -> Vars { return {on_diagonal(call[2], call[0])}; },
                 .derivative = {.vjp = block_gradient_vjp, .jvp = block_gradient_jvp}}),
  };
}

}  // namespace spool::detail
