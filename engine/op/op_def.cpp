#include "op/op_def.hpp"

#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

void check_count(const Call& call, std::string_view what, Arity arity, std::size_t count) {
  if (count >= arity.min && count <= arity.max) return;
  const std::string expected = arity.min == arity.max     ? std::to_string(arity.min)
                               : arity.max == Arity::kAny ? text("at least {}", arity.min)
                                                          : text("{} to {}", arity.min, arity.max);
  const bool singular = expected == "1" || expected == "at least 1";
  call.fail("expected {} {}{}, but got {}", expected, what, singular ? "" : "s", count);
}

}  // namespace

std::string describe(TypeSet types) {
  std::vector<std::string> names;
  for (const DType dtype : kAllTypes) {
    if (types.has(dtype)) names.emplace_back(to_string(dtype));
  }
  return join(names);
}

bool OpDef::has_subgraphs() const {
  return std::any_of(attrs.begin(), attrs.end(), [](const AttrSpec& spec) { return spec.kind == AttrKind::graph; });
}

void check_schema(const Call& call) {
  check_count(call, "input", call.op.inputs, call.size());
  check_count(call, "output", call.op.outputs, call.outputs);
  for (const AttrSpec& spec : call.op.attrs) {
    const AttrValue* given = call.attrs.find(spec.name);
    call.require(given || !spec.required, "attribute \"{}\" is required", spec.name);
    if (!given || spec.choices.empty()) continue;
    const auto& choice = std::get<std::string>(*given);
    if (std::find(spec.choices.begin(), spec.choices.end(), choice) == spec.choices.end()) {
      call.fail("attribute \"{}\" is \"{}\", but must be one of: {}", spec.name, choice, join(spec.choices));
    }
  }
}

void check_types(const Call& call) {
  std::size_t first = call.size();
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.op.typed.has(i)) continue;
    first = std::min(first, i);
    call.require(call.dtype(i) == call.dtype(first), "input {} is {}, but input {} is {}: types must match", i,
                 call.dtype(i), first, call.dtype(first));
  }
  if (first < call.size() && !call.op.types.has(call.dtype(first))) {
    call.fail("input {} is {}, but must be one of: {}{}", first, call.dtype(first), describe(call.op.types),
              is_narrow(call.dtype(first)) ? ". A narrow type only stores values, so cast it first" : "");
  }
}

void refuse_rounded_derivative(const Call& call, const Var* outputs) {
  for (const Var& output : std::span(outputs, call.outputs)) {
    call.require(!is_half(output.dtype()), "{} has no gradient, so the value must go through stop_gradient() first",
                 output.dtype());
  }
}

}  // namespace spool::detail
