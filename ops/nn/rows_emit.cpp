#include "nn/rows_emit.hpp"

#include <spool/detail/pointwise/definitions.hpp>

#include "op/emission.hpp"

namespace spool::detail {
namespace {

// One row of contiguous arrays of one shape. A pass applies a function of the column to each of them.
class EmittedRow {
 public:
  using Element = FunctionRef<ir::Value(const ir::Value& column)>;

  EmittedRow(const Emission& call, std::int64_t length, const ir::Value& number)
      : call_(call), code_(call.code), length_(length), number_(number) {}

  ir::Array input(std::size_t i, const char* name) const { return call_.input(i, name) + number_ * length_; }
  ir::Array output(const char* name) const { return call_.output(0, name) + number_ * length_; }
  /// The row's element of an array that has one for each.
  ir::Reference own(const ir::Array& array) const { return array[number_]; }

  void assign(const ir::Array& y, Element element) const {
    code_.loop("k", length_, [&](const ir::Value& k) { y[k] = element(k); });
  }
  ir::Value sum(const char* name, Element term) const {
    const ir::Sum total(code_, call_.dtype(), length_, name);
    code_.loop("k", length_, [&](const ir::Value& k) { total.add(term(k)); });
    return total.total();
  }
  ir::Value mean(const char* name, Element term) const { return sum(name, term) / length_; }

  ir::Value peak(const ir::Array& x) const {
    const ir::Reference peak = code_.variable("peak", call_.dtype(), x[0]);
    code_.loop("k", 1, length_, [&](const ir::Value& k) { peak = pointwise::Max::value<ir::Value>(peak, x[k]); });
    return peak;
  }
  ir::Value log_sum_exp(const ir::Array& x, const ir::Value& peak) const {
    return named("log_sum", log(sum("sum", [&](const ir::Value& k) { return exp(x[k] - peak); })));
  }
  void softmax(const ir::Array& x, const ir::Array& y) const {
    const ir::Value shift = peak(x);
    assign(y, [&](const ir::Value& k) { return exp(x[k] - shift); });
    const ir::Value scale = named("scale", 1 / sum("sum", [&](const ir::Value& k) { return y[k]; }));
    assign(y, [&](const ir::Value& k) { return y[k] * scale; });
  }
  void with_label(std::size_t input, ir::Builder::LoopBody body) const {
    with_checked_index(own(call_.input(input, "labels")), 0, length_, kLabelOutOfRange, body);
  }

  /// Writes the standardised row, and gives 1 / √(variance + epsilon). A row that is not ordinary, in the sense of
  /// cpu/row_range.hpp, is measured again in a better unit and less the error of its mean.
  ir::Value standardize(const ir::Array& x, const ir::Array& y) const {
    const DType dtype = call_.dtype();
    const ir::Value epsilon = code_.typed(dtype, call_.number("epsilon"));
    const ir::Value average = named("mean", mean("sum", [&](const ir::Value& k) { return x[k]; }));
    assign(y, [&](const ir::Value& k) { return x[k] - average; });
    const auto mean_square = [&] { return mean("squares", [&](const ir::Value& k) { return y[k] * y[k]; }); };
    const ir::Reference padded = code_.variable("padded", dtype, mean_square() + epsilon);
    const ir::Reference unit = code_.variable("unit", dtype, 1);
    const double tiny = by_float_type(dtype, 0x1p-100, 0x1p-900);
    code_.rarely(!(average * average <= 64 * padded && padded > tiny && padded < 1 / tiny), [&] {
      choose_unit(x, epsilon, unit);
      const ir::Value scaled_mean = named("scaled_mean", mean("sum", [&](const ir::Value& k) { return x[k] * unit; }));
      assign(y, [&](const ir::Value& k) { return x[k] * unit - scaled_mean; });
      const ir::Value residual = named("residual", mean("errors", [&](const ir::Value& k) { return y[k]; }));
      assign(y, [&](const ir::Value& k) { return y[k] - residual; });
      const ir::Value variance = named("variance", mean_square());
      // A constant row has only epsilon to divide by, which a small unit could make zero.
      unit = where(variance == 0 && unit < 1, 1, unit);
      padded = variance + epsilon * unit * unit;
    });
    const ir::Value scale = named("scale", 1 / sqrt(padded));
    assign(y, [&](const ir::Value& k) { return y[k] * scale; });
    return scale * unit;
  }

 private:
  // As row_unit() in cpu/row_range.hpp.
  void choose_unit(const ir::Array& x, const ir::Value& epsilon, const ir::Reference& unit) const {
    const double limit = by_float_type(call_.dtype(), 0x1p120, 0x1p1016);
    const ir::Reference peak = code_.variable("peak", call_.dtype(), 0);
    code_.loop("k", length_, [&](const ir::Value& k) { peak = math("fmax", peak, abs(x[k])); });
    code_.while_loop([&] { return peak * unit > 256 && unit > 1 / limit; }, [&] { unit /= 256; });
    code_.while_loop([&] { return peak * unit < 1 && epsilon * unit * unit < 1 && unit < limit; },
                     [&] { unit *= 256; });
  }

  const Emission& call_;
  ir::Builder& code_;
  std::int64_t length_;
  ir::Value number_;
};

void for_each_row(const Emission& call, const Shape& shape, FunctionRef<void(const EmittedRow&)> body) {
  call.code.parallel_loop("row", product(shape, 0, shape.size() - 1), [&](const ir::Value& row) {
    body({call, shape.back(), row});
  });
}

}  // namespace

void emit_softmax(const Emission& call) {
  for_each_row(call, call.shape(), [](const EmittedRow& row) { row.softmax(row.input(0, "x"), row.output("y")); });
}

void emit_log_softmax(const Emission& call) {
  for_each_row(call, call.shape(), [](const EmittedRow& row) {
    const ir::Array x = row.input(0, "x");
    const ir::Value peak = row.peak(x), log_sum = row.log_sum_exp(x, peak);
    row.assign(row.output("y"), [&](const ir::Value& k) { return (x[k] - peak) - log_sum; });
  });
}

void emit_softmax_gradient(const Emission& call) {
  for_each_row(call, call.shape(), [](const EmittedRow& row) {
    const ir::Array dy = row.input(0, "dy"), y = row.input(1, "y");
    const ir::Value shift = row.sum("shift", [&](const ir::Value& k) { return chain_mul(dy[k], y[k]); });
    row.assign(row.output("dx"), [&](const ir::Value& k) { return ir::chain_mul(dy[k] - shift, y[k]); });
  });
}

void emit_cross_entropy(const Emission& call) {
  for_each_row(call, call.shape(), [&](const EmittedRow& row) {
    row.with_label(1, [&](const ir::Value& label) {
      const ir::Array x = row.input(0, "scores");
      const ir::Value peak = row.peak(x), log_sum = row.log_sum_exp(x, peak);
      row.own(call.output(0, "losses")) = log_sum - (x[label] - peak);
    });
  });
}

void emit_cross_entropy_gradient(const Emission& call) {
  for_each_row(call, call.shape(1), [&](const EmittedRow& row) {
    row.with_label(2, [&](const ir::Value& label) {
      const ir::Array dx = row.output("dx");
      row.softmax(row.input(1, "scores"), dx);
      dx[label] -= 1;
      row.assign(dx, [&](const ir::Value& k) { return chain_mul(row.own(call.input(0, "dy")), dx[k]); });
    });
  });
}

void emit_standardize(const Emission& call) {
  for_each_row(call, call.shape(), [](const EmittedRow& row) { row.standardize(row.input(0, "x"), row.output("y")); });
}

void emit_standardize_gradient(const Emission& call) {
  for_each_row(call, call.shape(), [](const EmittedRow& row) {
    const ir::Array dy = row.input(0, "dy"), dx = row.output("dx");
    const ir::Value scale = row.standardize(row.input(1, "x"), dx);
    const ir::Value mean_dy = named("mean_dy", row.mean("sum", [&](const ir::Value& k) { return dy[k]; }));
    const ir::Value mean_dy_y =
        named("mean_dy_y", row.mean("sum", [&](const ir::Value& k) { return chain_mul(dy[k], dx[k]); }));
    row.assign(dx,
               [&](const ir::Value& k) { return chain_mul(dy[k] - mean_dy - ir::chain_mul(mean_dy_y, dx[k]), scale); });
  });
}

}  // namespace spool::detail
