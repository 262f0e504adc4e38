#include "fusion/group_kernels.hpp"

#include "c/spelling.hpp"
#include "fusion/tiling.hpp"
#include "fusion/totals.hpp"
#include "kernel/builder.hpp"
#include "tensor/layout.hpp"

namespace spool::detail::cuda {
namespace {

class GroupWriter {
 public:
  GroupWriter(const ir::FusedLoop& loop, int multiprocessors)
      : loop_(loop), tiling_(tile(multiprocessors)), code_(tiling_.wide) {}

  GroupKernels run() && {
    declare_operands();
    declare_place();
    write_rows();

    GroupKernels written{{std::move(code_).finish(tiling_.blocks(), tiling_.threads())}, scratch_};
    std::vector<FusedReduction> unfinished;
    for (const Total& total : totals_) {
      if (total.reduction.needs_finishing()) unfinished.push_back(total.reduction);
    }
    if (!unfinished.empty()) written.kernels.push_back(finishing_kernel(unfinished, tiling_.wide));
    return written;
  }

 private:
  /// An array that is loaded or stored at every position. A thread's elements of it pass through `lanes`.
  struct Stream {
    DType dtype;
    FusedOperand operand;
    std::string lanes = {};
    /// To the first of them.
    Pointer first = {};
    std::int64_t lane_stride = 0;
    bool is_vector = false;
  };

  /// A reduction's running total in a thread. It has one for each lane if it keeps the columns.
  struct Total {
    FusedReduction reduction;
    bool over_rows = false, over_columns = false;
    std::string name = {};
    Pointer target = {};
  };

  // Lists the streams and the totals, in the order of the tiling's operands.
  Tiling tile(int multiprocessors) {
    std::vector<Shape> strides, reduced_strides;
    for (const ir::FusedLoop::Input& input : loop_.inputs) {
      loads_.push_back({input.dtype, {FusedOperand::Kind::input, loads_.size()}});
      strides.push_back(input.strides);
    }
    for (std::size_t j = 0; j < loop_.outputs.size(); ++j) {
      const ir::FusedLoop::Output& output = loop_.outputs[j];
      if (output.fold) {
        totals_.push_back({{*output.fold, output.dtype, j}});
        Shape& steps = reduced_strides.emplace_back(contiguous_strides(output.kept));
        for (std::size_t axis = 0; axis < steps.size(); ++axis) steps[axis] *= output.kept[axis] == 1 ? 0 : 1;
      } else {
        stores_.push_back({output.dtype, {FusedOperand::Kind::output, j}});
        strides.push_back(contiguous_strides(loop_.shape));
      }
    }
    strides.insert(strides.end(), reduced_strides.begin(), reduced_strides.end());
    return {loop_.shape, std::move(strides), totals_.size(), multiprocessors};
  }

  std::vector<NamedAxis> axes(std::size_t begin, std::size_t end) const {
    std::vector<NamedAxis> named;
    for (std::size_t axis = begin; axis < end; ++axis) named.push_back({text("i{}", axis), tiling_.shape[axis]});
    return named;
  }

  void declare_operands() {
    auto strides = tiling_.strides.begin();
    for (Stream& load : loads_) declare_stream(load, *strides++, false);
    for (Stream& store : stores_) declare_stream(store, *strides++, true);
    for (Total& total : totals_) declare_total(total, *strides++);
  }

  void declare_stream(Stream& stream, const Shape& strides, bool written) {
    const DType dtype = stream.dtype;
    stream.is_vector = tiling_.is_vector(strides);
    if (stream.is_vector) stream.operand.alignment = std::min<std::size_t>(tiling_.lanes * size_of(dtype), 16);
    stream.lanes = text("{}{}", written ? "y" : "x", stream.operand.index);
    stream.first = code_.operand(stream.operand, stream.lanes + "_start", dtype, written);
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
      stream.first = stream.first.plus(axis == tiling_.column_axis() ? "column" : text("i{}", axis), strides[axis]);
    stream.lane_stride = strides.back() * tiling_.lane_step;
  }

  // What a block folds gives way, among the axes of the partial totals, to the blocks that share it.
  void declare_total(Total& total, const Shape& strides) {
    FusedReduction& reduction = total.reduction;
    total.over_rows = tiling_.folds_rows(strides);
    total.over_columns = tiling_.folds_columns(strides);
    total.name = text("total{}", reduction.output);
    reduction.axes = axes(0, total.over_rows ? tiling_.batch_axes : tiling_.column_axis());
    reduction.output_strides = part(strides, 0, reduction.axes.size());
    if (total.over_rows) {
      reduction.axes.push_back({"row_block", tiling_.row_blocks});
      reduction.output_strides.push_back(0);
    }
    reduction.axes.push_back(total.over_columns ? NamedAxis{"column_block", tiling_.column_blocks}
                                                : NamedAxis{"own_column", tiling_.columns});
    reduction.output_strides.push_back(strides.back());

    const std::string name = total.name + "_start";
    if (reduction.needs_finishing()) {
      reduction.scratch = scratch_;
      scratch_ += product(reduction.sizes()) * size_of(reduction.total_type());
      total.target =
          code_.operand({FusedOperand::Kind::scratch, reduction.scratch}, name, reduction.total_type(), true);
    } else {
      total.target = code_.operand({FusedOperand::Kind::output, reduction.output}, name, reduction.dtype, true);
    }
  }

  void declare_place() {
    std::vector<NamedAxis> grid = axes(0, tiling_.batch_axes);
    grid.push_back({"row_block", tiling_.row_blocks});
    grid.push_back({"column_block", tiling_.column_blocks});
    code_.declare_indices("(Index)blockIdx.x", grid);
    code_.declare_indices("(Index)threadIdx.x",
                          std::vector<NamedAxis>{{"down", tiling_.down}, {"across", tiling_.across}});
    code_.line("const Index first_column = column_block * {} + across * {};", tiling_.across * tiling_.lanes,
               tiling_.lane_step == 1 ? tiling_.lanes : 1);
  }

  // Every thread of a block makes every pass of this loop, so it can hold barriers.
  void write_rows() {
    start_totals(true, false);
    start_totals(true, true);
    code_.open(text("for (Index top = row_block * {}; top < {}; top += {})", tiling_.down, tiling_.rows,
                    tiling_.down * tiling_.row_blocks));
    code_.line("const Index row = top + down;");
    code_.declare_indices("row", axes(tiling_.batch_axes, tiling_.column_axis()));
    start_totals(false, true);
    write_columns();
    end_totals(false, true, 1, tiling_.across, text("across == 0 && row < {}", tiling_.rows));
    code_.close();

    end_totals(true, true, 1, tiling_.threads(), "threadIdx.x == 0");
    if (std::none_of(totals_.begin(), totals_.end(), [](const Total& t) { return t.over_rows && !t.over_columns; }))
      return;
    open_lanes();
    code_.line("const Index own_column = first_column + lane * {};", tiling_.lane_step);
    end_totals(true, false, tiling_.across, tiling_.down, text("down == 0 && own_column < {}", tiling_.columns));
    code_.close();
  }

  void write_columns() {
    code_.open(text("for (Index column = first_column; row < {} && column < {}; column += {})", tiling_.rows,
                    tiling_.columns, tiling_.across * tiling_.lanes * tiling_.column_blocks));
    for (const std::vector<Stream>* streams : {&loads_, &stores_}) {
      for (const Stream& stream : *streams) code_.line("{} {} = {{}};", lanes_type(stream), stream.lanes);
    }
    transfer(loads_, false);

    open_lanes_within_row();
    write_formula();
    start_totals(false, false);
    for (const Total& total : totals_) {
      code_.line("{0} = {1}({0}, term{2});", running(total), total.reduction.function(code_), total.reduction.output);
    }
    end_totals(false, false, 1, 1, "true");
    code_.close();

    transfer(stores_, true);
    code_.close();
  }

  // The work at one position, from the loads' lanes to those of the stores and to a term for each total.
  void write_formula() {
    ir::Builder builder({});
    std::vector<ir::Value> elements;
    for (const Stream& load : loads_) elements.push_back(*builder.input(elements.size(), load.dtype));
    const std::vector<ir::Value> results = loop_.formula(builder, elements);
    for (const Stream& store : stores_)
      *builder.output(store.operand.index, store.dtype) = results[store.operand.index];
    for (const Total& total : totals_) {
      const FusedReduction& reduction = total.reduction;
      *builder.output(reduction.output, reduction.total_type()) =
          cast(results[reduction.output], reduction.total_type());
      code_.line("{} term{};", c99::type_name(reduction.total_type()), reduction.output);
    }
    const auto element = [&](const ir::Buffer& buffer) {
      if (buffer.kind == ir::Buffer::Kind::input) return text("x{}.at[lane]", buffer.position);
      return text(loop_.outputs[buffer.position].fold ? "term{}" : "y{}.at[lane]", buffer.position);
    };
    code_.print(std::move(builder).finish("formula"), element, {.by_element = true, .reserved = {"lane"}}, "continue");
  }

  std::string lanes_type(const Stream& stream) const {
    return text("Lanes<{}, {}>", c99::type_name(stream.first.dtype), tiling_.lanes);
  }

  void open_lanes() {
    code_.line("#pragma unroll");
    code_.open(text("for (int lane = 0; lane < {}; ++lane)", tiling_.lanes));
  }

  bool has_ragged_end() const { return tiling_.columns % (tiling_.lanes * tiling_.lane_step) != 0; }

  void open_lanes_within_row() {
    open_lanes();
    code_.line("[[maybe_unused]] const Index own_column = column + lane * {};", tiling_.lane_step);
    if (has_ragged_end()) code_.line("if (own_column >= {}) continue;", tiling_.columns);
  }

  // All of a thread's loads come together, so that they are in flight together.
  void transfer(const std::vector<Stream>& streams, bool stores) {
    const auto assign = [&](const std::string& own, const std::string& memory) {
      code_.line("{} = {};", stores ? memory : own, stores ? own : memory);
    };
    const auto by_element = [&](bool vectors) {
      if (std::none_of(streams.begin(), streams.end(), [&](const Stream& s) { return s.is_vector == vectors; })) return;
      open_lanes_within_row();
      for (const Stream& stream : streams) {
        if (stream.is_vector == vectors)
          assign(stream.lanes + ".at[lane]", *stream.first.plus("(Index)lane", stream.lane_stride));
      }
      code_.close();
    };
    by_element(false);
    if (std::none_of(streams.begin(), streams.end(), [](const Stream& stream) { return stream.is_vector; })) return;
    code_.open(text("if (p.aligned{})",
                    has_ragged_end() ? text(" && column + {} <= {}", tiling_.lanes, tiling_.columns) : ""));
    for (const Stream& stream : streams) {
      if (stream.is_vector)
        assign(stream.lanes, text("*({}{}*)&{}", stores ? "" : "const ", lanes_type(stream), *stream.first));
    }
    code_.otherwise();
    by_element(true);
    code_.close();
  }

  static std::string running(const Total& total) {
    return total.name + (total.over_rows && !total.over_columns ? "[lane]" : "");
  }

  void start_totals(bool over_rows, bool over_columns) {
    for (const Total& total : totals_) {
      if (total.over_rows != over_rows || total.over_columns != over_columns) continue;
      const std::string type = c99::type_name(total.reduction.total_type()), identity = total.reduction.identity();
      if (over_rows && !over_columns) {
        code_.line("{} {}[] = {{{}}};", type, total.name, join(c99::Strings(tiling_.lanes, identity)));
      } else {
        code_.line("{} {} = {};", type, total.name, identity);
      }
    }
  }

  // Folds the totals of `count` threads that are `step` apart, and has the `leader` among them write the result.
  void end_totals(bool over_rows, bool over_columns, std::int64_t step, std::int64_t count, const std::string& leader) {
    for (const Total& total : totals_) {
      if (total.over_rows != over_rows || total.over_columns != over_columns) continue;
      const FusedReduction& reduction = total.reduction;
      if (count > 1)
        code_.line("{0} = fold_threads<{1}, {2}, {3}>({0});", running(total), step, count, reduction.function(code_));
      code_.line("if ({}) {} = ({}){};", leader,
                 reduction.needs_finishing() ? reduction.in_partials(total.target) : reduction.in_output(total.target),
                 c99::type_name(total.target.dtype), running(total));
    }
  }

  const ir::FusedLoop& loop_;
  std::size_t scratch_ = 0;
  std::vector<Stream> loads_, stores_;
  std::vector<Total> totals_;
  Tiling tiling_;
  KernelSource code_;
};

}  // namespace

GroupKernels write_kernels(const ir::FusedLoop& loop, int multiprocessors) {
  return GroupWriter(loop, multiprocessors).run();
}

}  // namespace spool::detail::cuda
