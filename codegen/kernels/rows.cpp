// Operators that make a few passes over each row: the softmaxes, cross-entropy and standardising.
#include "kernels/pointwise.hpp"

namespace spool::detail::c99 {
namespace {

// Visits the rows of contiguous arrays of one shape. Within a pass, `at` gives the current element of any of them.
class Rows {
 public:
  Rows(Procedure& code, DType dtype, const Shape& shape)
      : code_(code),
        nest_(code),
        dtype_(dtype),
        length_(shape.back()),
        row_(nest_.loop("i", product(shape, 0, shape.size() - 1))) {}

  std::string at(const Pointer& x, const std::string& column = "k") const {
    return *x.plus(row_, length_).plus(length_ == 1 && column == "k" ? "0" : column);
  }
  /// Of an array that has one element for each row.
  std::string own(const Pointer& x) const { return *x.plus(row_); }
  std::string libm(std::string_view function, const std::string& x) const { return libm_call(function, dtype_, x); }
  std::string chain_mul(const std::string& g, const std::string& slope) const {
    return formula("ChainMul", dtype_, {g, slope});
  }

  void define(std::string_view name, const std::string& value) const {
    code_.line("const {} {} = {};", type_name(dtype_), name, value);
  }
  void each(const std::string& target, const std::string& value) const {
    Nest pass(code_);
    pass.loop("k", length_);
    code_.line("{} = {};", target, value);
  }
  std::string sum(const std::string& name, const std::string& term) const {
    const Sum total(code_, name, dtype_, length_);
    Nest pass(code_);
    pass.loop("k", length_);
    total.add(term);
    return total.total();
  }
  std::string mean(const std::string& name, const std::string& term) const {
    return text("{} / {}", sum(name, term), literal(dtype_, static_cast<double>(length_)));
  }

  /// Defines `peak`, and gives the exponential of an element less that.
  std::string shifted_exponential(const Pointer& x) const {
    code_.line("{} peak = {};", type_name(dtype_), literal(dtype_, -std::numeric_limits<double>::infinity()));
    each("peak", formula("Max", dtype_, {"peak", at(x)}));
    return libm("exp", at(x) + " - peak");
  }
  void softmax(const Pointer& x, const Pointer& y) const {
    each(at(y), shifted_exponential(x));
    define("scale", "1 / " + sum("sum", at(y)));
    each(at(y), at(y) + " * scale");
  }
  /// Defines `label`.
  void read_label(const Pointer& labels) const {
    code_.fail_if(text("{0} < 0 || {0} >= {1}", own(labels), length_), "INDEX_OUT_OF_RANGE");
    code_.line("const int32_t label = (int32_t){};", own(labels));
  }
  /// Defines `scale` and `own`, whose product is 1 / √(variance + epsilon), and gives a standardised element. A row
  /// that is not ordinary, in the sense of cpu/row_range.hpp, is measured again in a better unit and less the error of
  /// its mean.
  std::string standardized(const Pointer& x, double epsilon) const {
    const std::string type(type_name(dtype_)), padding = literal(dtype_, epsilon);
    const std::string deviation = text("(({} * unit - mean) - residual)", at(x));
    code_.line("{} mean = {}, unit = 1, residual = 0, own = 1;", type, mean("sum", at(x)));
    code_.line("{} variance = {};", type, mean("squares", text("({0} - mean) * ({0} - mean)", at(x))));
    define("padded", "variance + " + padding);
    {
      Nest careful(code_);
      const double least = dtype_ == float32 ? 0x1p-100 : 0x1p-900;
      careful.only_if(text("!(mean * mean <= 64 * padded && padded > {} && padded < {})", literal(dtype_, least),
                           literal(dtype_, 1 / least)));
      code_.line("{} peak = 0;", type);
      each("peak", libm("fmax", "peak, " + libm("fabs", at(x))));
      code_.line("unit = {};", helper_call("row_unit", dtype_, {"peak", padding}));
      code_.line("mean = {};", mean("scaled", at(x) + " * unit"));
      code_.line("residual = {};", mean("errors", at(x) + " * unit - mean"));
      code_.line("variance = {};", mean("scaled_squares", text("{0} * {0}", deviation)));
      // A constant row has only epsilon to divide by, which a small unit could make zero.
      code_.line("own = variance == 0 && unit < 1 ? 1 : unit;");
    }
    define("scale", "1 / " + libm("sqrt", text("variance + {} * own * own", padding)));
    return deviation + " * scale";
  }

 private:
  Procedure& code_;
  Nest nest_;
  DType dtype_;
  std::int64_t length_;
  std::string row_;
};

std::string bracketed(const std::string& expression) { return text("({})", expression); }

void write_softmax(Procedure& code, const Call& call) {
  const Pointer x = code.input(0, "x"), y = code.output(0, "y");
  Rows(code, x.dtype, call.shape()).softmax(x, y);
}

void write_log_softmax(Procedure& code, const Call& call) {
  const Pointer x = code.input(0, "x"), y = code.output(0, "y");
  const Rows rows(code, x.dtype, call.shape());
  rows.define("log_sum", rows.libm("log", rows.sum("sum", rows.shifted_exponential(x))));
  rows.each(rows.at(y), text("({} - peak) - log_sum", rows.at(x)));
}

void write_softmax_gradient(Procedure& code, const Call& call) {
  const Pointer dy = code.input(0, "dy"), y = code.input(1, "y"), dx = code.output(0, "dx");
  const Rows rows(code, y.dtype, call.shape());
  rows.define("shift", rows.sum("sum", rows.chain_mul(rows.at(dy), rows.at(y))));
  rows.each(rows.at(dx), rows.chain_mul(bracketed(rows.at(dy) + " - shift"), rows.at(y)));
}

void write_cross_entropy(Procedure& code, const Call& call) {
  const Pointer x = code.input(0, "scores"), labels = code.input(1, "labels"), y = code.output(0, "losses");
  const Rows rows(code, x.dtype, call.shape());
  rows.read_label(labels);
  const std::string total = rows.sum("sum", rows.shifted_exponential(x));
  code.line("{} = {} - ({} - peak);", rows.own(y), rows.libm("log", total), rows.at(x, "label"));
}

void write_cross_entropy_gradient(Procedure& code, const Call& call) {
  const Pointer dy = code.input(0, "dy"), x = code.input(1, "scores"), labels = code.input(2, "labels"),
                dx = code.output(0, "dx");
  const Rows rows(code, x.dtype, call.shape(1));
  rows.read_label(labels);
  rows.softmax(x, dx);
  code.line("{} -= 1;", rows.at(dx, "label"));
  rows.each(rows.at(dx), rows.chain_mul(rows.own(dy), rows.at(dx)));
}

void write_standardize(Procedure& code, const Call& call) {
  const Pointer x = code.input(0, "x"), y = code.output(0, "y");
  const Rows rows(code, x.dtype, call.shape());
  rows.each(rows.at(y), rows.standardized(x, call.number("epsilon")));
}

void write_standardize_gradient(Procedure& code, const Call& call) {
  const Pointer dy = code.input(0, "dy"), x = code.input(1, "x"), dx = code.output(0, "dx");
  const Rows rows(code, x.dtype, call.shape());
  rows.each(rows.at(dx), rows.standardized(x, call.number("epsilon")));
  rows.define("mean_dy", rows.mean("sum_dy", rows.at(dy)));
  rows.define("mean_dy_y", rows.mean("sum_dy_y", rows.chain_mul(rows.at(dy), rows.at(dx))));
  rows.each(rows.at(dx), text("{} - mean_dy - ({})", rows.at(dy), rows.chain_mul("mean_dy_y", rows.at(dx))));
  rows.each(rows.at(dx), rows.chain_mul(rows.at(dx), "(scale * own)"));
}

}  // namespace

Rules row_rules() {
  return {{"Softmax", write_softmax},
          {"LogSoftmax", write_log_softmax},
          {"SoftmaxGradient", write_softmax_gradient},
          {"CrossEntropy", write_cross_entropy},
          {"CrossEntropyGradient", write_cross_entropy_gradient},
          {"Standardize", write_standardize},
          {"StandardizeGradient", write_standardize_gradient}};
}

}  // namespace spool::detail::c99
