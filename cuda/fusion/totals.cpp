#include "fusion/totals.hpp"

#include "c/spelling.hpp"
#include "fusion/tiling.hpp"
#include "kernel/evaluate.hpp"
#include "rules/grid.hpp"

namespace spool::detail::cuda {
namespace {

std::string element_at(Pointer array, const std::vector<NamedAxis>& axes, const Shape& strides) {
  for (std::size_t a = 0; a < axes.size(); ++a) {
    if (axes[a].size > 1) array = array.plus(axes[a].index, strides[a]);
  }
  return *array;
}

// Writes the work of the blocks from `first_block` on, and gives their number.
std::int64_t write_finishing(KernelSource& code, const FusedReduction& reduction, std::int64_t first_block) {
  std::vector<NamedAxis> kept, folded;
  std::int64_t outputs = 1, terms = 1;
  bool outputs_adjacent = false;
  for (std::size_t a = 0; a < reduction.axes.size(); ++a) {
    if (reduction.axes[a].size == 1) continue;
    outputs_adjacent = reduction.output_strides[a] != 0;
    (outputs_adjacent ? kept : folded).push_back(reduction.axes[a]);
    (outputs_adjacent ? outputs : terms) *= reduction.axes[a].size;
  }
  // A team of threads serves each output, and neighbouring threads read neighbouring totals.
  const std::int64_t min_teams = outputs_adjacent ? power_of_two_for(outputs, 1, kWarpThreads) : 1;
  const std::int64_t team = power_of_two_for(terms, 1, kMaxFusedThreads / min_teams);
  const std::int64_t teams = kMaxFusedThreads / team, blocks = divide_up(outputs, teams);
  const NamedAxis member{"member", team}, own_team{"team", teams};

  code.open(text("if (block < {})", first_block + blocks));
  const Pointer partials =
      code.operand({FusedOperand::Kind::scratch, reduction.scratch}, "partials", reduction.total_type(), false);
  const Pointer y = code.operand({FusedOperand::Kind::output, reduction.output}, "y", reduction.dtype, true);
  const std::string fold = reduction.function(code);
  code.declare_indices("thread", outputs_adjacent ? std::array{member, own_team} : std::array{own_team, member});
  code.line("const Index output = (block - {}) * {} + team;", first_block, teams);
  code.declare_indices("output", kept);
  code.line("{} total = {};", c99::type_name(reduction.total_type()), reduction.identity());
  code.open(text("for (Index term = member; output < {} && term < {}; term += {})", outputs, terms, team));
  code.declare_indices("term", folded);
  code.line("total = {}(total, {});", fold, reduction.in_partials(partials));
  code.close();
  code.line("total = fold_threads<{}, {}, {}>(total);", outputs_adjacent ? teams : 1, team, fold);
  code.line("if (member == 0 && output < {}) {} = ({})total;", outputs, reduction.in_output(y),
            c99::type_name(reduction.dtype));
  code.line("return;");
  code.close();
  return blocks;
}

}  // namespace

std::string FusedReduction::identity() const {
  const auto bits = [&]<class T>(T) { return ir::to_bits(convert<T>(identity_of(fold))); };
  return c99::literal(total_type(), visit(total_type(), bits));
}

Shape FusedReduction::sizes() const {
  Shape all;
  for (const NamedAxis& axis : axes) all.push_back(axis.size);
  return all;
}

bool FusedReduction::needs_finishing() const {
  for (std::size_t a = 0; a < axes.size(); ++a) {
    if (axes[a].size > 1 && output_strides[a] == 0) return true;
  }
  return false;
}

std::string FusedReduction::in_output(Pointer output) const {
  return element_at(std::move(output), axes, output_strides);
}

std::string FusedReduction::in_partials(Pointer partials) const {
  return element_at(std::move(partials), axes, contiguous_strides(sizes()));
}

GeneratedKernel finishing_kernel(std::span<const FusedReduction> reductions, bool wide_indices) {
  KernelSource code(wide_indices);
  code.line("const Index block = blockIdx.x, thread = threadIdx.x;");
  std::int64_t blocks = 0;
  for (const FusedReduction& reduction : reductions) blocks += write_finishing(code, reduction, blocks);
  return std::move(code).finish(blocks, kMaxFusedThreads);
}

}  // namespace spool::detail::cuda
