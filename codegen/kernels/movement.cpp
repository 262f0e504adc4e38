// Operators that move elements about, or make them from nothing.
#include "core/builtins.hpp"
#include "kernels/pointwise.hpp"
#include "movement/gathering.hpp"
#include "movement/slicing.hpp"

namespace spool::detail::c99 {
namespace {

void copy_strided(Code& code, const Shape& shape, Pointer from, const Shape& from_strides, Pointer to,
                  const Shape& to_strides) {
  Nest nest(code);
  nest.walk("i", shape, {{&from, from_strides}, {&to, to_strides}});
  code.line("{} = {};", *to, *from);
}

void write_copy(Procedure& code, const Call& call) {
  const Pointer x = code.input(0, "x"), y = code.output(0, "y");
  copy_strided(code, call.shape(), x, call.strides(), y, contiguous_strides(call.shape()));
}

void write_concat(Procedure& code, const Call& call) {
  Pointers pieces(call.size());
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (product(call.shape(i)) > 0) pieces[i] = code.input(i, text("x{}", i));
  }
  Pointer y = code.output(0, "y");
  const Shape strides = contiguous_strides(code.output_shape());
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (product(call.shape(i)) > 0) copy_strided(code, call.shape(i), pieces[i], call.strides(i), y, strides);
    y = y.plus(call.shape(i)[call.axis()] * strides[call.axis()]);
  }
}

void write_slice_gradient(Procedure& code, const Call& call) {
  const Layout region = slice_gradient_layout(call);
  const Pointer dy = code.input(0, "dy"), dx = code.cleared_output("dx");
  copy_strided(code, call.shape(0), dy, call.strides(0), dx.plus(region.offset), region.strides);
}

// Visits each index, with `data` at the element that it names and `operand` at the index's own position.
void walk_indices(Procedure& code, Nest& nest, const Call& call, Pointer indices, Pointer& data, Shape data_strides,
                  Pointer& operand, const Shape& operand_strides) {
  const Dim length = call.shape(0)[call.axis()];
  const std::int64_t stride = std::exchange(data_strides[call.axis()], 0);
  nest.walk("i", call.shape(1), {{&indices, call.strides(1)}, {&data, data_strides}, {&operand, operand_strides}});
  code.fail_if(text("{0} < {1} || {0} >= {2}", *indices, lowest_index(call), length), "INDEX_OUT_OF_RANGE");
  if (stride == 0) return;
  code.line("const int32_t chosen = (int32_t)({0} < 0 ? {0} + {1} : {0});", *indices, length);
  data = data.plus("chosen", stride);
}

void write_gather(Procedure& code, const Call& call) {
  Pointer x = code.input(0, "x"), indices = code.input(1, "indices"), y = code.output(0, "y");
  Nest nest(code);
  walk_indices(code, nest, call, indices, x, call.strides(0), y, contiguous_strides(call.shape(1)));
  code.line("{} = {};", *y, *x);
}

void write_scatter(Procedure& code, const Call& call) {
  Pointer x = code.input(0, "x"), indices = code.input(1, "indices"), updates = code.input(2, "updates"),
          y = code.output(0, "y");
  const Shape strides = contiguous_strides(call.shape());
  copy_strided(code, call.shape(), x, call.strides(), y, strides);
  const bool adds = call.text("reduction") == "add";
  const ScatteredSums sums(code, y.dtype, adds ? call.shape(1)[call.axis()] : 1);
  Nest nest(code);
  walk_indices(code, nest, call, indices, y, strides, updates, call.strides(2));
  if (adds) return sums.add(y, *updates);
  code.line("{} = {};", *y, *updates);
}

void write_range(Procedure& code, const Call& call) {
  const Pointer y = code.output(0, "y");
  code.line("y[0] = {};", literal(tensor_of(call[0])));
  Nest nest(code);
  const Pointer last = y.plus(nest.loop("i", code.output_shape()[0] - 1));
  code.line("{} = {};", *last.plus(1), formula("Add", y.dtype, {*last, literal(tensor_of(call[2]))}));
}

void write_random(Procedure& code, const Call& call) {
  const Pointer keys = code.input(0, "keys"), y = code.output(0, "y");
  const std::int64_t count = product(call.shape(0)), length = product(code.output_shape()) / count;
  Nest nest(code);
  const std::string i = nest.loop("i", count);
  code.line("{};", helper_call("random_" + call.text("distribution"), y.dtype,
                               {*keys.plus(i), y.plus(i, length).address(), to_text(length)}));
}

}  // namespace

Rules movement_rules() {
  return {{"Copy", write_copy},
          {"Concat", write_concat},
          {"SliceGradient", write_slice_gradient},
          {"GatherElements", write_gather},
          {"ScatterElements", write_scatter},
          {"Range", write_range},
          {"Random", write_random}};
}

}  // namespace spool::detail::c99
