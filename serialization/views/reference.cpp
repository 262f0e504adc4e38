// The operators' schemas, for programs and for people.
#include <spool/io.hpp>

#include "catalogue.hpp"
#include "format/attribute_text.hpp"
#include "json/writing.hpp"
#include "tensor/elements.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr std::string_view kIntroduction = R"(# Operators

`spool ops --markdown` writes this page from the operators' schemas, and `spool ops` prints them as JSON.
[The file format](file-format.md) has the rules and the numerical conventions that all operators share.

Inputs in brackets are optional. The types are those of the data inputs, which must match; indices, shapes and
conditions have their own. Every operator has one output and is differentiable to any order, unless its entry says
otherwise.
)";

bool has_default(const AttrSpec& spec) { return !std::holds_alternative<std::monostate>(spec.fallback); }

std::string strings_json(const std::vector<std::string>& strings) {
  std::string out;
  append_list(out, strings, [&](const std::string& string) { append_json(out, string); });
  return out;
}

std::string arity_json(Arity arity) {
  return text(R"({{"min": {}, "max": {}}})", arity.min, arity.max == Arity::kAny ? "null" : to_text(arity.max));
}

std::string attribute_json(const AttrSpec& spec) {
  std::string out = text(R"({{"name": {}, "type": "{}", "required": {})", json_of(spec.name), describe(spec.kind),
                         json_of(spec.required));
  if (has_default(spec)) out += ", \"default\": " + attribute_text(spec.fallback);
  if (!spec.choices.empty()) out += ", \"choices\": " + strings_json(spec.choices);
  return out + '}';
}

std::string schema_json(const OpDef& op) {
  std::vector<std::string> types;
  for (const DType dtype : kAllTypes) {
    if (op.types.has(dtype)) types.emplace_back(to_string(dtype));
  }
  std::vector<std::string> attrs;
  for (const AttrSpec& spec : op.attrs) attrs.push_back(attribute_json(spec));
  return text(R"({{"name": {}, "doc": {}, "signature": {}, "inputs": {}, "outputs": {}, "types": {}, "attrs": [{}], )"
              R"("differentiable": {}}})",
              json_of(op.name), json_of(op.doc), json_of(op.signature), arity_json(op.inputs), arity_json(op.outputs),
              strings_json(types), join(attrs), json_of(op.derivative.kind == Derivative::defined));
}

std::string arity_words(Arity arity) {
  if (arity.min == arity.max) return to_text(arity.min);
  return arity.max == Arity::kAny ? text("{} or more", arity.min) : text("{} to {}", arity.min, arity.max);
}

std::string attribute_markdown(const AttrSpec& spec) {
  std::vector<std::string> choices;
  for (const std::string& choice : spec.choices) choices.push_back(text("`{}`", json_of(choice)));
  const std::string values = choices.empty() ? std::string(describe(spec.kind)) : "one of " + join(choices);
  const std::string absent = has_default(spec) ? text("default `{}`", attribute_text(spec.fallback))
                             : spec.required   ? "required"
                                               : "optional";
  return text("- Attribute `{}`: {}; {}\n", spec.name, values, absent);
}

std::string schema_markdown(const OpDef& op) {
  std::string out = text("\n## {}\n\n{}\n\n", op.name, op.doc);
  out += text("- Inputs: {}\n", op.signature.empty() ? arity_words(op.inputs) : text("`{}`", op.signature));
  if (op.outputs.max != 1) out += text("- Outputs: {}\n", arity_words(op.outputs));
  out += text("- Types: {}\n", op.types.bits == kAnyType.bits    ? "any"
                               : op.types.bits == kComputed.bits ? "any but the narrow ones"
                                                                 : describe(op.types));
  for (const AttrSpec& spec : op.attrs) out += attribute_markdown(spec);
  if (!op.is_differentiable()) out += "- Not differentiable: no gradient flows through it\n";
  if (op.derivative.kind == Derivative::missing) out += "- It has no gradient rule: a gradient through it is refused\n";
  return out;
}

}  // namespace

std::string operators_json(const std::vector<std::string>& names) {
  std::vector<std::string> known;
  for (const OpDef* op : catalogue().all()) known.push_back(op->name);
  std::vector<std::string> schemas;
  for (const std::string& name : names.empty() ? known : names) {
    const OpDef* op = catalogue().find(name);
    if (!op) fail("unknown operator \"{}\"{}", name, suggestion(name, known));
    schemas.push_back(schema_json(*op));
  }
  return "[\n  " + join(schemas, ",\n  ") + "\n]\n";
}

std::string operators_markdown() {
  std::string page(kIntroduction);
  for (const OpDef* op : catalogue().all()) page += schema_markdown(*op);
  return page;
}

}  // namespace spool
