#include "dispatch/finite.hpp"

#include <cmath>
#include <spool/detail/statements.hpp>
#include <spool/finite_check.hpp>

#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool {
namespace detail {

std::string find_non_finite(const Var& var) {
  if (!var.defined() || !is_float(var.dtype())) return {};
  if (const Wrapper* wrapper = wrapper_of(var); wrapper && wrapper->inner.defined()) {
    std::string found = find_non_finite(wrapper->inner);
    if (!found.empty()) return found;
    found = find_non_finite(wrapper->tangent);
    return found.empty() ? found : found + " of its tangent";
  }
  if (is_abstract(tensor_of(var))) return {};
  const std::vector<double> values = tensor_of(var).to_vector();
  const auto bad = std::find_if(values.begin(), values.end(), [](double value) { return !std::isfinite(value); });
  if (bad == values.end()) return {};
  return text("{} at element {}", std::isnan(*bad) ? "NaN" : *bad > 0 ? "Infinity" : "-Infinity", bad - values.begin());
}

namespace {

std::string blame_input(const Call& call) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    const std::string found = call.op.shape_only.has(i) ? "" : find_non_finite(call[i]);
    if (!found.empty()) return text(" (input {} already had {})", i, found);
  }
  return {};
}

std::string blame_line(const Origin& origin) {
  if (!origin.site.file) return {};
  return text(", applied {} {}:{}", origin.at_site ? "at" : "within spool at or after", origin.site.file,
              origin.site.line);
}

}  // namespace

void require_finite(const Call& call, std::span<const Var> values, Pass pass) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string found = find_non_finite(values[i]);
    if (found.empty()) continue;
    const std::string line = blame_line(*current_origin(call.op));
    if (pass == Pass::backward) call.fail("the gradient for input {} has {}{}", i, found, line);
    call.fail("output {} has {}{}{}", i, found, blame_input(call), line);
  }
}

}  // namespace detail

FiniteCheck::FiniteCheck() : was_on_(detail::context.checking != detail::Checking::off) {
  if (was_on_) return;
  detail::context.checking = detail::Checking::on;
  detail::context.site = {};
  // With no room for statements, operations on Reals are applied as operators, which are checked.
  detail::cursor().limit = detail::cursor().nonlinear_limit = 0;
}

FiniteCheck::~FiniteCheck() {
  if (!was_on_) detail::context.checking = detail::Checking::off;
}

}  // namespace spool
