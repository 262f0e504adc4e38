// One step as a C function. Its sizes and strides are constants, and it knows its arrays only as arguments.
#pragma once

#include "op/op_def.hpp"
#include "text/code.hpp"

namespace spool::detail::c99 {

class Procedure : public Code {
 public:
  struct Argument {
    Pointer pointer;
    bool written;
    /// Among the step's inputs, or else among its outputs and then its temporaries.
    std::size_t position;
  };

  Procedure(std::string_view name, std::string summary, Types inputs, Types outputs)
      : Code(1),
        name_(lower_case(std::string(name))),
        summary_(std::move(summary)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)) {}

  /// Each adds an argument, which the code must then use.
  Pointer input(std::size_t position, const std::string& name);
  Pointer output(std::size_t position, const std::string& name);
  Pointer temporary(const std::string& name, DType dtype, std::int64_t count);
  /// Output 0, after a line that fills it with zeros.
  Pointer cleared_output(const std::string& name);

  /// Returns the status of that name if the condition holds.
  void fail_if(const std::string& condition, std::string_view status);

  const Shape& output_shape() const { return outputs_[0].shape; }
  const std::string& name() const { return name_; }
  const std::string& summary() const { return summary_; }
  const std::vector<Argument>& arguments() const { return arguments_; }
  const Types& temporaries() const { return temporaries_; }
  bool may_fail() const { return may_fail_; }

 private:
  std::string name_, summary_;
  Types inputs_, outputs_, temporaries_;
  std::vector<Argument> arguments_;
  bool may_fail_ = false;
};

/// A call of the helper for a type, such as `@copy_f32(…)`.
std::string helper_call(std::string_view helper, DType dtype, const Strings& arguments);

/// A variable that sums so many terms: wrapping for integers, and with compensation for many float32s.
class Sum {
 public:
  Sum(Code& code, std::string name, DType dtype, std::int64_t terms);

  void add(const std::string& term) const;
  std::string total() const;

 private:
  Code& code_;
  std::string name_;
  DType dtype_;
  bool compensated_;
};

/// Sums in the elements of output 0, each of which takes at most so many terms. Many float32s get compensation.
class ScatteredSums {
 public:
  ScatteredSums(Procedure& code, DType dtype, std::int64_t terms);

  void add(const Pointer& place, const std::string& term) const;

 private:
  Code& code_;
  bool compensated_;
};

/// Writes the body for a call whose inputs have their real strides. At least one output has elements.
struct Rule {
  std::string_view op;
  void (*write)(Procedure&, const Call&);
};
using Rules = std::vector<Rule>;

Rules algebra_rules();
Rules movement_rules();
Rules reduction_rules();
Rules row_rules();
Rules window_rules();

/// Null for an operator that has none.
const Rule* find_rule(std::string_view op);

}  // namespace spool::detail::c99
