// Reading and writing by index.
#include "movement/gathering.hpp"

#include <cstring>

#include "core/batching.hpp"
#include "cpu/kernel_table.hpp"
#include "dispatch/inference.hpp"
#include "op/emission.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

void check_indices(const Call& call) {
  call.require(kIndices.has(call.dtype(1)), "the indices are {}, but must be int32 or int64", call.dtype(1));
}

void check_element_indices(const Call& call) {
  check_indices(call);
  bool fits = call.rank(0) == call.rank(1);
  for (std::int64_t axis = 0, along = call.axis(); fits && axis < call.rank(); ++axis) {
    const Shape sizes = {call.shape(0)[axis], call.shape(1)[axis]};
    fits = axis == along || !is_known(sizes) || sizes[1] <= sizes[0];
  }
  call.require(fits, "the indices have shape {}, which does not fit in the data's {}", call.shape(1), call.shape(0));
}

// Visits each index together with the element of the data that it names and that of an operand of its own shape.
class IndexWalk {
 public:
  IndexWalk(const Call& call, Shape data_strides, const Shape& operand_strides)
      : shape_(call.shape(1)),
        length_(call.shape(0)[call.axis()]),
        lowest_(lowest_index(call)),
        axis_stride_(std::exchange(data_strides[call.axis()], 0)),
        strides_{call.strides(1), data_strides, operand_strides},
        narrow_(call.dtype(1) == int32) {
    merge_axes(shape_, strides_, 1);
    rows_ = product(shape_) == 0 ? 0 : product(shape_, 0, shape_.size() - 1);
  }

  // The number of contiguous elements that one index selects. Gather selects whole rows, which is worth a loop of its
  // own.
  std::int64_t run_length() const {
    return strides_[0].back() == 0 && strides_[1].back() == 1 && strides_[2].back() == 1 ? shape_.back() : 1;
  }

  template <class Move>
  Fault operator()(const void* indices, const Move& move) const {
    // Told that runs have one element, the compiler makes a loop that is several times faster.
    if (run_length() == 1)
      return walk(indices, 1, [move](std::int64_t data, std::int64_t operand, auto) { move(data, operand); });
    return each_run(indices, [&](std::int64_t data, std::int64_t operand, std::int64_t run) {
      for (std::int64_t j = 0; j < run; ++j) move(data + j, operand + j);
    });
  }

  template <class Move>
  Fault each_run(const void* indices, const Move& move) const {
    return walk(indices, run_length(), move);
  }

 private:
  // Members are copied to locals, since `move` may write integers, which could then be any of them.
  template <class Move>
  SPOOL_ALWAYS_INLINE inline Fault walk(const void* indices, std::int64_t run, Move move) const {
    const std::int64_t count = shape_.back(), lowest = lowest_, length = length_, axis_stride = axis_stride_;
    const std::int64_t steps[] = {strides_[0].back(), strides_[1].back(), strides_[2].back()};
    const bool narrow = narrow_;
    const bool is_plain_lookup = !narrow && steps[0] == 1 && steps[1] == 0 && steps[2] == 1 && axis_stride == 1;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const auto start = [&](int operand) { return offset_at(row, shape_, strides_[operand], shape_.size() - 1); };
      const std::int64_t starts[] = {start(0), start(1), start(2)};
      std::int64_t i = 0;
      // The usual lookup in a vector needs no multiplication, and one test for each index until a negative one comes.
      if (is_plain_lookup) {
        const std::int64_t* own = static_cast<const std::int64_t*>(indices) + starts[0];
        for (; i < count && static_cast<std::uint64_t>(own[i]) < static_cast<std::uint64_t>(length); ++i)
          move(starts[1] + own[i], starts[2] + i, 1);
      }
      for (; i < count; i += run) {
        const std::int64_t at = starts[0] + i * steps[0];
        const std::int64_t index =
            narrow ? static_cast<const std::int32_t*>(indices)[at] : static_cast<const std::int64_t*>(indices)[at];
        if (index < lowest || index >= length) return {kIndexOutOfRange, index, length};
        const std::int64_t data = starts[1] + i * steps[1] + (index < 0 ? index + length : index) * axis_stride;
        move(data, starts[2] + i * steps[2], run);
      }
    }
    return {};
  }

  Shape shape_;
  std::int64_t length_;
  std::int64_t lowest_;
  std::int64_t axis_stride_;
  Shape strides_[3];
  bool narrow_;
  std::int64_t rows_;
};

Kernel bind_gather(const Call& call, const Types&) {
  return visit_width(call.dtype(), [&]<class T>(T) -> Kernel {
    return {[walk = IndexWalk(call, call.strides(0), contiguous_strides(call.shape(1)))](const Buffers& buffers) {
      return walk(buffers.inputs[1], [data = buffers.in<T>(0), out = buffers.out<T>()](
                                         std::int64_t from, std::int64_t to) { out[to] = data[from]; });
    }};
  });
}

// A plan may give a scatter its contiguous data as the output.
void copy_unless_in_place(const StridedCopy& copy, const Buffers& buffers) {
  if (buffers.inputs[0] != buffers.outputs[0]) copy(buffers.inputs[0], buffers.outputs[0]);
}

// Adds float32 updates where many may hit the same element. After every kMaxPlainTerms updates, the element's sum moves
// into a total in double, to limit rounding error. Only such crowded elements get a total, so a large table with few
// repeats needs no second copy.
Kernel bind_long_scatter(const Call& call) {
  constexpr std::uint8_t kCrowded = 0x80;
  static_assert(kMaxPlainTerms < kCrowded);
  const Shape strides = contiguous_strides(call.shape());
  const IndexWalk walk(call, strides, call.strides(2));
  const std::int64_t length = walk.run_length(), places = product(call.shape()) / length + 1;
  const std::int64_t max_crowded = std::min(places, product(call.shape(1)) / length / kMaxPlainTerms);
  const std::size_t starts_at = max_crowded * length * sizeof(double);
  const std::size_t slots_at = starts_at + max_crowded * sizeof(std::int64_t);
  const std::size_t counts_at = slots_at + places * sizeof(std::int32_t);
  const auto run = [=, copy = StridedCopy(float32, call.shape(), call.strides(), strides)](const Buffers& buffers) {
    copy_unless_in_place(copy, buffers);
    const auto* updates = buffers.in<float>(2);
    auto* out = buffers.out<float>();
    auto* totals = buffers.temporary<double>();
    auto* starts = buffers.temporary<std::int64_t>(starts_at);
    // For each place, the updates that are in its sum, and whether it is crowded. If so, its slot numbers its total.
    auto* counts = buffers.temporary<std::uint8_t>(counts_at);
    auto* slots = buffers.temporary<std::int32_t>(slots_at);
    std::fill_n(counts, places, 0);
    std::int32_t crowded = 0;
    const Fault fault = walk.each_run(buffers.inputs[1], [&](std::int64_t to, std::int64_t from, std::int64_t size) {
      const std::int64_t place = size == 1 ? to : to / size;
      if (counts[place] == kMaxPlainTerms) {
        starts[crowded] = to;
        std::fill_n(totals + crowded * size, size, 0);
        slots[place] = crowded++;
      }
      if (counts[place] % kCrowded == kMaxPlainTerms) {
        double* own = totals + slots[place] * size;
        for (std::int64_t j = 0; j < size; ++j) own[j] += std::exchange(out[to + j], 0);
        counts[place] = kCrowded;
      }
      ++counts[place];
      for (std::int64_t j = 0; j < size; ++j) out[to + j] += updates[from + j];
    });
    for (std::int64_t k = 0; k < crowded; ++k) {
      float* place = out + starts[k];
      for (std::int64_t j = 0; j < length; ++j) place[j] = static_cast<float>(place[j] + totals[k * length + j]);
    }
    return fault;
  };
  return {run, counts_at + places};
}

Kernel bind_scatter(const Call& call, const Types&) {
  if (call.dtype() == float32 && call.text("reduction") == "add" && product(call.shape(1)) > 0 &&
      call.shape(1)[call.axis()] > kMaxPlainTerms) {
    return bind_long_scatter(call);
  }
  const Shape strides = contiguous_strides(call.shape());
  return visit(call.dtype(), [&]<class T>(T) -> Kernel {
    return {[copy = StridedCopy(call.dtype(), call.shape(), call.strides(), strides),
             walk = IndexWalk(call, strides, call.strides(2)),
             adds = call.text("reduction") == "add"](const Buffers& buffers) {
      copy_unless_in_place(copy, buffers);
      return walk(buffers.inputs[1],
                  [adds, updates = buffers.in<T>(2), out = buffers.out<T>()](std::int64_t to, std::int64_t from) {
                    out[to] = adds ? wrapping_add(out[to], updates[from]) : updates[from];
                  });
    }};
  });
}

// Visits each index, with the data at the element that it names and the operand at the index's own position.
void emit_index_walk(const Emission& call, ir::Strided data, const ir::Strided& operand,
                     FunctionRef<void(const ir::Array& element, const ir::Array& own)> body) {
  const std::int64_t stride = std::exchange(data.strides[call.axis()], 0);
  walk(call.code, "i", call.shape(1), {{call.input(1, "indices"), call.strides(1)}, data, operand},
       ir::LoopKind::sequential, [&](const ir::Arrays& at) {
         with_checked_index(*at[0], lowest_index(call), call.shape(0)[call.axis()], kIndexOutOfRange,
                            [&](const ir::Value& chosen) { body(at[1] + chosen * stride, at[2]); });
       });
}

void emit_gather(const Emission& call) {
  emit_index_walk(call, {call.input(0, "x"), call.strides(0)}, {call.output(0, "y"), contiguous_strides(call.shape(1))},
                  [](const ir::Array& element, const ir::Array& y) { *y = *element; });
}

void emit_scatter(const Emission& call) {
  const ir::Strided y{call.output(0, "y"), contiguous_strides(call.shape())};
  ir::copy(call.shape(), {call.input(0, "x"), call.strides()}, y);
  const bool adds = call.text("reduction") == "add";
  const ir::ScatteredSums sums(y.array, product(call.shape()), adds ? call.shape(1)[call.axis()] : 1);
  emit_index_walk(call, y, {call.input(2, "updates"), call.strides(2)},
                  [&](const ir::Array& element, const ir::Array& update) {
                    adds ? sums.add(element, *update) : * element = *update;
                  });
}

Var scatter_gradient(const Backward& call, std::size_t input) {
  const int axis = static_cast<int>(call.axis());
  const Var &g = call.cotangent(), &indices = call[1];
  const bool adds = call.text("reduction") == "add";
  if (input == 0) return adds ? g : scatter(g, indices, zeros_like(call[2]), axis);
  Var picked = gather_elements(g, indices, axis);
  if (adds) return picked;
  // An update that a later one overwrote gets nothing.
  const Var order = expand_like(positions(indices, axis), indices);
  const Var survivors = scatter(filled(0, int64, shape_of(g)), indices, order, axis);
  return where(gather_elements(survivors, indices, axis) == order, picked, 0);
}

Types infer_gather(const Call& call) {
  check_indices(call);
  const std::int64_t axis = call.axis();
  return {{call.dtype(), concatenated(concatenated(part(call.shape(), 0, axis), call.shape(1)),
                                      part(call.shape(), axis + 1, call.rank()))}};
}

Vars lower_gather(const Call& call) {
  const Var &x = call[0], &indices = call[1];
  check_indices(call);
  const std::int64_t axis = call.axis();
  const Var count = extent(indices, 0, indices.rank());
  const Var line = reshape(indices, {count, to_tensor(Shape(call.rank() - 1 - axis, 1))});
  const Var picked = op<"GatherElements">({x, expand(line, shape_with(x, axis, count))}, call.attrs.with("axis", axis));
  return {indices.rank() == 1 ? picked : reshape(picked, shape_with(x, axis, shape_of(indices)))};
}

AxisLabels gather_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  const std::int64_t axis = call.axis(), count = call.rank(1);
  labels.outputs[0] = axis_range(0, std::ssize(outputs[0].shape));
  labels.inputs[1] = axis_range(axis, axis + count);
  for (std::int64_t k = 0; k < call.rank(); ++k) labels.inputs[0][k] = k < axis ? k : k + count - 1;
  // Constant indices pick elements by their position, so the order along the axis matters.
  labels.inputs[0][axis] = known_elements(call[1]).defined() ? AxisLabels::kOrdered : AxisLabels::kMixed;
  return labels;
}

AxisLabels scatter_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  for (std::int64_t axis = 0; axis < call.rank(); ++axis) {
    if (axis != call.axis() && may_equal(call.shape(0)[axis], call.shape(1)[axis])) labels.outputs[0][axis] = axis;
  }
  std::fill(labels.inputs.begin(), labels.inputs.end(), labels.outputs[0]);
  return labels;
}

// Unlike a scatter's, the output lines up with the indices along the indexed axis too.
AxisLabels gather_elements_axes(const Call& call, const Types& outputs) {
  AxisLabels labels = scatter_axes(call, outputs);
  labels.inputs[1][call.axis()] = labels.outputs[0][call.axis()] = call.axis();
  return labels;
}

}  // namespace

OpList gathering_operators() {
  return {
      {.name = "Gather",
       .doc = "The slices of the data at the indices along an axis. A negative index counts from the end, or without "
              "`from_end` is an error.",
       .signature = "data, indices",
       .inputs = {2},
       .types = kAnyType,
       .typed = {0},
       .attrs = {integer_attr("axis", 0), flag_attr("from_end", true)},
       .infer = infer_gather,
       .lower = lower_gather,
       .structure = {.moved = {0}, .axes = gather_axes}},
      {.name = "GatherElements",
       .doc = "One element for each index: at the index along the axis, and at the index's own position elsewhere.",
       .signature = "data, indices",
       .inputs = {2},
       .types = kAnyType,
       .typed = {0},
       .attrs = {integer_attr("axis", 0), flag_attr("from_end", true)},
       .infer = [](const Call& call) -> Types {
         check_element_indices(call);
         return {{call.dtype(), call.shape(1)}};
       },
       .execution = {.bind = bind_gather, .emit = emit_gather, .strided = InputSet::all()},
       .derivative = {.saves_inputs = {1},
                      .vjp = first_input([](const Backward& call) {
                        return scatter_add(zeros_like(call[0]), call[1], call.cotangent(),
                                           static_cast<int>(call.axis()));
                      }),
                      .linear = {0}},
       .batch = batch_past_axis,
       .structure = {.moved = {0}, .axes = gather_elements_axes}},
      {.name = "ScatterElements",
       .doc = "The data with the updates written or added where GatherElements would read. The last write wins.",
       .signature = "data, indices, updates",
       .inputs = {3},
       .typed = {0, 2},
       .attrs = {integer_attr("axis", 0), choice_attr("reduction", {"none", "add"})},
       .infer =
           [](const Call& call) {
             check_element_indices(call);
             call.require(may_equal(call.shape(1), call.shape(2)), "the updates have shape {}, but the indices {}",
                          call.shape(2), call.shape(1));
             return same_as_input(call);
           },
       .execution = {.bind = bind_scatter, .emit = emit_scatter, .strided = InputSet::all()},
       .derivative = {.saves_inputs = {1}, .vjp = each_input(scatter_gradient), .linear = {0, 2}},
       .batch = batch_past_axis,
       .structure = {.kind = Structure::scatter, .axes = scatter_axes}},
  };
}

}  // namespace detail

using namespace detail;

Var gather(const Operand& x, const Operand& indices, int axis) {
  return op<"Gather">({var_of(x), var_of(indices)}, {{"axis", axis}});
}

Var gather_elements(const Operand& x, const Operand& indices, int axis) {
  return op<"GatherElements">({var_of(x), var_of(indices)}, {{"axis", axis}});
}

Var scatter(const Operand& x, const Operand& indices, const Operand& updates, int axis) {
  return invoke(builtin<"ScatterElements">(), {&x, &indices, &updates}, {{"axis", axis}});
}

Var scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int axis) {
  return invoke(builtin<"ScatterElements">(), {&x, &indices, &updates}, {{"axis", axis}, {"reduction", "add"}});
}

}  // namespace spool
