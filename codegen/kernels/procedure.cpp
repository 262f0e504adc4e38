#include "kernels/procedure.hpp"

#include "cpu/kernel_table.hpp"
#include "kernels/pointwise.hpp"

namespace spool::detail::c99 {

Pointer Procedure::input(std::size_t position, const std::string& name) {
  return arguments_.emplace_back(Argument{{name, inputs_[position].dtype}, false, position}).pointer;
}

Pointer Procedure::output(std::size_t position, const std::string& name) {
  return arguments_.emplace_back(Argument{{name, outputs_[position].dtype}, true, position}).pointer;
}

Pointer Procedure::temporary(const std::string& name, DType dtype, std::int64_t count) {
  arguments_.push_back({{name, dtype}, true, outputs_.size() + temporaries_.size()});
  temporaries_.push_back({dtype, {count}});
  return arguments_.back().pointer;
}

Pointer Procedure::cleared_output(const std::string& name) {
  Pointer cleared = output(0, name);
  line("{};", helper_call("clear", cleared.dtype, {name, to_text(product(output_shape()))}));
  return cleared;
}

void Procedure::fail_if(const std::string& condition, std::string_view status) {
  line("if ({}) return @{};", condition, status);
  may_fail_ = true;
}

std::string helper_call(std::string_view helper, DType dtype, const Strings& arguments) {
  return text("@{}_{}({})", helper, type_tag(dtype), join(arguments));
}

Sum::Sum(Code& code, std::string name, DType dtype, std::int64_t terms)
    : code_(code), name_(std::move(name)), dtype_(dtype), compensated_(dtype == float32 && terms > kMaxPlainTerms) {
  code.line("{} {} = {};", compensated_ ? "@long_sum" : type_name(dtype), name_, compensated_ ? "{0, 0, 0, 0}" : "0");
}

void Sum::add(const std::string& term) const {
  if (compensated_) return code_.line("@accumulate(&{}, {});", name_, term);
  if (is_float(dtype_)) return code_.line("{} += {};", name_, term);
  code_.line("{} = {};", name_, formula("Add", dtype_, {name_, term}));
}

std::string Sum::total() const { return compensated_ ? text("@total(&{})", name_) : name_; }

ScatteredSums::ScatteredSums(Procedure& code, DType dtype, std::int64_t terms)
    : code_(code), compensated_(dtype == float32 && terms > kMaxPlainTerms) {
  if (!compensated_) return;
  const std::int64_t count = product(code.output_shape());
  code.line("{};", helper_call("clear", dtype, {code.temporary("excess", dtype, count).name, to_text(count)}));
}

void ScatteredSums::add(const Pointer& place, const std::string& term) const {
  if (compensated_) return code_.line("@add_compensated(&{}, &excess[{}], {});", *place, place.position(), term);
  code_.line("{} = {};", *place, formula(place.dtype == boolean ? "Or" : "Add", place.dtype, {*place, term}));
}

const Rule* find_rule(std::string_view op) {
  static const Rules rules[] = {algebra_rules(), movement_rules(), reduction_rules(), row_rules(), window_rules()};
  for (const Rules& family : rules) {
    for (const Rule& rule : family) {
      if (rule.op == op) return &rule;
    }
  }
  return nullptr;
}

}  // namespace spool::detail::c99
