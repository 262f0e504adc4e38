// Binds reductions, and the operators that work along one axis.
#include "kernels/reduction.hpp"

#include <cmath>

#include "core/shapes.hpp"
#include "kernels/cumulative.hpp"
#include "reduce/folding.hpp"
#include "rules/grid.hpp"
#include "rules/rules.hpp"

namespace spool::detail::cuda {
namespace {

// A reduction is split into two launches only if each thread of the first still has this many terms.
constexpr std::int64_t kMinTermsEach = 16;
// A cumulative sum is split only if its lines are at least this long.
constexpr std::int64_t kMinSplitLineLength = 1024;

// Neighbouring threads should read neighbouring elements, whether those are terms of one result or of several.
Teams choose_teams(const Walk<1>& results, const Walk<1>& terms) {
  const bool interleaved =
      results.count > 1 && std::abs(results.axes[0].strides[0]) < std::abs(terms.axes[0].strides[0]);
  if (!interleaved) return Teams::for_terms(terms.count);
  const auto side_by_side = std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(results.count, 32)));
  return Teams::for_terms(terms.count, kBlockThreads / static_cast<int>(side_by_side), true);
}

// One launch of a reduction.
struct ReductionPass {
  ReductionPass(Gpu& gpu, std::string_view kernel, const ReductionArguments& arguments) : bound(arguments) {
    bound.teams = choose_teams(bound.results, bound.terms);
    launch = over_blocks(gpu, kernel, divide_up(bound.results.count, bound.teams.per_block()));
  }

  Fault operator()(const void* input, void* output) const {
    ReductionArguments arguments = bound;
    arguments.input = input;
    arguments.output = output;
    return launch(arguments);
  }

  ReductionArguments bound;
  Launcher launch{};
};

// Where there are too few results to fill the device, several blocks share each.
Kernel bind_reduction(Gpu& gpu, std::string_view kernel, ReductionArguments bound) {
  ReductionPass first(gpu, kernel, bound);
  const std::int64_t parts = std::min(resident_blocks(gpu) / first.launch.blocks.x,
                                      bound.terms.count / (kMinTermsEach * first.bound.teams.lanes));
  if (parts <= 1) return {[first](const Buffers& buffers) { return first(buffers.inputs[0], buffers.outputs[0]); }};

  first.launch.blocks.y = static_cast<unsigned>(parts);
  bound.reads_partials = true;
  bound.results = make_walk<1>({bound.results.count}, {Shape{parts}});
  bound.terms = make_walk<1>({parts}, {Shape{1}});
  return {[first, second = ReductionPass(gpu, kernel, bound)](const Buffers& buffers) {
            const Fault fault = first(buffers.inputs[0], buffers.scratch);
            return fault ? fault : second(buffers.scratch, buffers.outputs[0]);
          },
          static_cast<std::size_t>(bound.results.count * parts) * kPartialBytes};
}

std::optional<Kernel> bind_fold(Gpu& gpu, const Call& call, const Types&) {
  const Folding folding = as_folding(call).value_or(Folding());
  Shape reduced = call.shape();
  for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
    if (folding.kept[axis] != 1) reduced[axis] = 1;
  }
  const Axes order = by_falling_stride(call.strides());
  ReductionArguments bound{};
  bound.fold = folding.fold;
  bound.results = make_walk<1>(folding.kept, {call.strides()});
  bound.terms = make_walk<1>(permuted(reduced, order), {permuted(call.strides(), order)});
  return bind_reduction(gpu, kernel_name("fold_terms", call.dtype()), bound);
}

template <Fold Extreme>
std::optional<Kernel> bind_extreme_position(Gpu& gpu, const Call& call, const Types&) {
  const AxisSplit split(call.shape(), call.axis());
  ReductionArguments bound{};
  bound.fold = Extreme;
  bound.last_tie_wins = call.flag("select_last_index");
  bound.results = make_walk<1>({split.outer, split.inner}, {Shape{split.length * split.inner, 1}});
  bound.terms = make_walk<1>({split.length}, {Shape{split.inner}});
  return bind_reduction(gpu, kernel_name("find_extreme", call.dtype()), bound);
}

template <class Arguments>
Arguments along_lines(const Call& call) {
  const AxisSplit split(call.shape(), call.axis());
  Arguments bound{};
  bound.lines = split.outer * split.inner;
  bound.length = split.length;
  bound.inner = split.inner;
  bound.reverse = call.flag("reverse");
  return bound;
}

std::optional<Kernel> bind_running_sum(Gpu& gpu, const Call& call, const Types&) {
  auto bound = along_lines<CumSumArguments>(call);
  bound.exclusive = call.flag("exclusive");
  // A thread adds up the totals of the earlier pieces and then its own piece, so about √length pieces is fastest.
  const auto quickest = static_cast<std::int64_t>(bound.length < kMinSplitLineLength ? 1 : std::sqrt(bound.length));
  const std::int64_t room = resident_blocks(gpu) * kBlockThreads / std::max<std::int64_t>(bound.lines, 1);
  bound.pieces = std::clamp<std::int64_t>(room, 1, quickest);
  bound.piece_length = divide_up(bound.length, bound.pieces);
  const Launcher launch = over_elements(gpu, kernel_name("running_sum", call.dtype()), bound.pieces * bound.lines);
  const auto run = [launch, bound](const Buffers& buffers) {
    CumSumArguments arguments = bound;
    arguments.input = buffers.inputs[0];
    arguments.totals = buffers.scratch;
    if (const Fault fault = bound.pieces > 1 ? launch(arguments) : Fault()) return fault;
    arguments.output = buffers.outputs[0];
    return launch(arguments);
  };
  return Kernel{run, bound.pieces > 1 ? static_cast<std::size_t>(bound.pieces * bound.lines) * sizeof(double) : 0};
}

std::optional<Kernel> bind_running_recurrence(Gpu& gpu, const Call& call, const Types&) {
  auto bound = along_lines<RecurrenceArguments>(call);
  bound.initial = call.number("initial");
  const Launcher launch = over_elements(gpu, kernel_name("recurrence", call.dtype()), bound.lines);
  return Kernel{[launch, bound](const Buffers& buffers) {
    RecurrenceArguments arguments = bound;
    arguments.factors = buffers.inputs[0];
    arguments.addends = buffers.inputs[1];
    arguments.output = buffers.outputs[0];
    return launch(arguments);
  }};
}

}  // namespace

Rules reduction_rules() {
  return {{"ReduceSum", bind_fold},
          {"ReduceProd", bind_fold},
          {"ReduceMax", bind_fold},
          {"ReduceMin", bind_fold},
          {"ExpandGradient", bind_fold},
          {"ArgMax", bind_extreme_position<Fold::max>},
          {"ArgMin", bind_extreme_position<Fold::min>},
          {"CumSum", bind_running_sum},
          {"Recurrence", bind_running_recurrence}};
}

}  // namespace spool::detail::cuda
