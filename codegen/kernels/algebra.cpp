// Matrix products and factorisations.
#include "kernels/procedure.hpp"

namespace spool::detail::c99 {
namespace {

Shape leading_axes(const Shape& shape) { return part(shape, 0, shape.size() - 2); }

void write_matmul(Procedure& code, const Call& call) {
  Pointer a = code.input(0, "a"), b = code.input(1, "b"), y = code.output(0, "y");
  const Shape& shape = code.output_shape();
  const Shape batch = leading_axes(shape);
  const auto batch_strides = [&](std::size_t i) {
    return broadcast_strides(leading_axes(call.shape(i)), leading_axes(call.strides(i)), batch);
  };
  const auto row_stride = [&](std::size_t i) { return call.strides(i)[call.rank(i) - 2]; };
  Nest outer(code);
  outer.walk("n", batch,
             {{&a, batch_strides(0)}, {&b, batch_strides(1)}, {&y, leading_axes(contiguous_strides(shape))}});
  const std::string i = outer.loop("i", shape[batch.size()]), j = outer.loop("j", shape.back());
  const Sum sum(code, "sum", y.dtype, call.shape(0).back());
  {
    Nest inner(code);
    const std::string k = inner.loop("k", call.shape(0).back());
    sum.add(text("{} * {}", *a.plus(i, row_stride(0)).plus(k, call.strides(0).back()),
                 *b.plus(k, row_stride(1)).plus(j, call.strides(1).back())));
  }
  code.line("{} = {};", *y.plus(i, shape.back()).plus(j), sum.total());
}

// Visits each square matrix of input 0, to call helpers on it.
class Matrices {
 public:
  Matrices(Procedure& code, const Call& call)
      : order(call.shape().back()),
        n(to_text(order)),
        code_(code),
        dtype_(call.dtype()),
        nest_(code),
        index_(nest_.loop("i", product(leading_axes(call.shape())))) {}

  /// This matrix's part of an array that has `size` elements for each.
  Pointer item(const Pointer& array, std::int64_t size) const { return array.plus(index_, size); }
  std::string matrix(const Pointer& array) const { return item(array, order * order).address(); }
  std::string work() const { return code_.temporary("work", dtype_, order * order).name; }

  std::string call(std::string_view helper, const Strings& arguments) const {
    return helper_call(helper, dtype_, arguments);
  }
  void run(std::string_view helper, const Strings& arguments) const { code_.line("{};", call(helper, arguments)); }
  void require(std::string_view helper, const Strings& arguments, std::string_view status) const {
    code_.fail_if("!" + call(helper, arguments), status);
  }
  std::string working_copy(const Pointer& a) const {
    std::string copy = work();
    run("copy", {copy, matrix(a), to_text(order * order)});
    return copy;
  }

  const std::int64_t order;
  const std::string n;

 private:
  Procedure& code_;
  DType dtype_;
  Nest nest_;
  std::string index_;
};

void write_determinant(Procedure& code, const Call& call) {
  const Pointer a = code.input(0, "a"), y = code.output(0, "y");
  const Matrices each(code, call);
  code.line("{} = {};", *each.item(y, 1),
            each.call(call.op.name == "Det" ? "determinant" : "log_determinant", {each.working_copy(a), each.n}));
}

void write_cofactor(Procedure& code, const Call& call) {
  Pointers inputs;
  for (std::size_t i = 0; i < call.size(); ++i) inputs.push_back(code.input(i, i == 0 ? "a" : text("direction{}", i)));
  const Pointer y = code.output(0, "y");
  const Matrices each(code, call);
  const std::int64_t size = each.order * each.order, count = std::ssize(inputs);
  const Pointer work = code.temporary("work", y.dtype, (count + 1) * size);
  const Pointer indices = code.temporary("indices", int32, each.order + count);
  for (std::int64_t i = 0; i < count; ++i)
    each.run("copy", {work.plus(i * size).address(), each.matrix(inputs[i]), to_text(size)});
  each.run("cofactors", {work.name, each.n, to_text(count - 1), each.matrix(y), indices.name});
}

void write_cholesky(Procedure& code, const Call& call) {
  const Pointer a = code.input(0, "a"), y = code.output(0, "y");
  const Matrices each(code, call);
  each.run("symmetrize", {each.matrix(a), each.n, each.matrix(y)});
  each.require("cholesky", {each.matrix(y), each.n}, "NOT_POSITIVE_DEFINITE");
}

void write_eigensystem(Procedure& code, const Call& call) {
  const Pointer a = code.input(0, "a"), values = code.output(0, "values"), vectors = code.output(1, "vectors");
  const Matrices each(code, call);
  const std::string work = each.work();
  each.run("symmetrize", {each.matrix(a), each.n, work});
  each.require("eigensystem", {work, each.n, each.item(values, each.order).address(), each.matrix(vectors)},
               "NO_CONVERGENCE");
}

void write_solve(Procedure& code, const Call& call) {
  const Pointer a = code.input(0, "a"), b = code.input(1, "b"), y = code.output(0, "y");
  const Matrices each(code, call);
  const bool general = call.op.name == "Solve";
  const std::int64_t size = each.order * call.shape(1).back();
  const std::string solution = each.item(y, size).address(), columns = to_text(call.shape(1).back());
  const std::string triangle = general ? each.working_copy(a) : each.matrix(a);
  each.run("copy", {solution, each.item(b, size).address(), to_text(size)});
  if (general) code.line("(void){};", each.call("eliminate", {triangle, each.n, solution, columns}));
  each.require("substitute", {triangle, each.n, literal(boolean, !general && call.flag("lower")), solution, columns},
               "SINGULAR_MATRIX");
}

}  // namespace

Rules algebra_rules() {
  return {{"MatMul", write_matmul},     {"Det", write_determinant},      {"LogDet", write_determinant},
          {"Cofactor", write_cofactor}, {"Cholesky", write_cholesky},    {"Eigh", write_eigensystem},
          {"Solve", write_solve},       {"TriangularSolve", write_solve}};
}

}  // namespace spool::detail::c99
