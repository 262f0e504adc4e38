// Binds the operators that work along the last axis.
#include "kernels/rows.hpp"

#include "core/builtins.hpp"
#include "rules/grid.hpp"
#include "rules/rules.hpp"

namespace spool::detail::cuda {
namespace {

enum class RowsWith { nothing, epsilon, labels };

// The inputs are dY if there is one, then the rows, and then the labels if there are any.
template <Name Body, RowsWith Extra = RowsWith::nothing>
std::optional<Kernel> bind_row_kernel(Gpu& gpu, const Call& call, const Types&) {
  const std::size_t rows = call.size() - (Extra == RowsWith::labels ? 2 : 1);
  const Shape& shape = call.shape(rows);
  RowArguments bound{};
  bound.count = product(shape, 0, shape.size() - 1);
  bound.length = shape.back();
  bound.teams = Teams::for_terms(bound.length);
  if (Extra == RowsWith::epsilon) bound.epsilon = call.number("epsilon");
  if (Extra == RowsWith::labels)
    bound.code = fault_code("label {} is out of range for {} classes", current_origin(call.op));
  const Launcher launch =
      over_blocks(gpu, kernel_name(Body.letters, call.dtype()), divide_up(bound.count, bound.teams.per_block()));
  return Kernel{[launch, bound, rows](const Buffers& buffers) {
    RowArguments arguments = bound;
    arguments.x = buffers.inputs[rows];
    arguments.dy = buffers.inputs[0];
    if (Extra == RowsWith::labels) arguments.labels = buffers.in<std::int64_t>(rows + 1);
    arguments.output = buffers.outputs[0];
    return launch(arguments);
  }};
}

}  // namespace

Rules row_rules() {
  return {{"Softmax", bind_row_kernel<"softmax">},
          {"LogSoftmax", bind_row_kernel<"log_softmax">},
          {"SoftmaxGradient", bind_row_kernel<"softmax_gradient">},
          {"CrossEntropy", bind_row_kernel<"cross_entropy", RowsWith::labels>},
          {"CrossEntropyGradient", bind_row_kernel<"cross_entropy_gradient", RowsWith::labels>},
          {"Standardize", bind_row_kernel<"standardize", RowsWith::epsilon>},
          {"StandardizeGradient", bind_row_kernel<"standardize_gradient", RowsWith::epsilon>}};
}

}  // namespace spool::detail::cuda
