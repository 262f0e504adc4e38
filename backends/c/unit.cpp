#include "c/unit.hpp"

#include "c/spelling.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::c99 {

std::string status_name(ir::Status status) {
  constexpr const char* kNames[] = {"INDEX_OUT_OF_RANGE",    "DIVISION_BY_ZERO", "SINGULAR_MATRIX",
                                    "NOT_POSITIVE_DEFINITE", "NO_CONVERGENCE",   "CHECK_FAILED"};
  static_assert(std::size(kNames) == static_cast<std::size_t>(ir::Status::inexact));
  return kNames[static_cast<std::size_t>(status)];
}

std::string Unit::type_name(ir::Type type) const {
  return type.is_index ? dialect_.index_type : c99::type_name(type.dtype);
}

std::string Unit::function(const ir::Function& function) {
  Frame frame;
  Strings parameters;
  std::set<std::string> taken;
  for (const ir::Buffer& buffer : function.buffers) {
    std::string& name = frame.arguments.emplace_back();
    if (!buffer.is_argument()) continue;
    const bool written = buffer.kind == ir::Buffer::Kind::output;
    const std::string stem = buffer.name ? buffer.name : written ? "y" : "x";
    name = buffer.name ? stem : stem + to_text(buffer.position);
    for (int copy = 2; !taken.insert(name).second; ++copy) name = text("{}_{}", stem, copy);
    parameters.push_back(text("{}{} *{}", written ? "" : "const ", type_name(buffer.type), name));
  }
  Code body(1);
  print(function, frame, body);
  if (function.may_fail()) body.line("return {};", symbol("OK"));

  const auto [entry, added] = function_names_.try_emplace(function.summary + join(parameters) + body.str());
  if (!added) return entry->second;
  entry->second = symbol(text("step{}_{}", function_names_.size(), lower_case(function.name)));
  Code head;
  head.list(text("{} {} {}(", dialect_.qualifier, function.may_fail() ? symbol("status") : "void", entry->second),
            parameters.empty() ? Strings{"void"} : parameters, ") {");
  functions_ += text("\n{}\n{}{}}}\n", comment(function.summary), head.str(), body.str());
  return entry->second;
}

std::string Unit::constant(const ir::Buffer& buffer) {
  const DType dtype = buffer.type.dtype;
  const std::string_view bytes(static_cast<const char*>(buffer.data.get()), buffer.size * size_of(dtype));
  const auto [entry, added] = constant_names_.try_emplace({dtype, bytes});
  if (!added) return entry->second;
  entry->second = symbol(text("constant{}", constant_data_.size()));
  constant_data_.push_back(buffer.data);
  constants_ += array_definition(text("{} const {} {}", dialect_.qualifier, type_name(dtype), entry->second), dtype,
                                 buffer.data.get(), buffer.size);
  return entry->second;
}

std::string Unit::helper(const std::string& name, DType result, const std::string& parameters,
                         const std::string& expression, std::string_view remark) {
  if (helpers_.insert(name).second) {
    functions_ += text("\n{}{} inline {} {}({}) {{\n  return {};\n}}\n", remark.empty() ? "" : comment(remark) + '\n',
                       dialect_.qualifier, type_name(result), symbol(name), parameters, expression);
  }
  return symbol(name);
}

std::string Unit::wrapping_helper(DType dtype) {
  const std::string type = type_name(dtype);
  return helper("wrap_" + type_tag(dtype), dtype, text("u{} x", type),
                text("x <= (u{0}){1}_MAX ? ({0})x : -({0})~x - 1", type, upper_case(to_text(dtype))),
                "Integers wrap, so their arithmetic is done unsigned, where that is defined.");
}

std::string Unit::integer_helper(ir::Opcode opcode, DType from, DType to) {
  const std::string type = type_name(to);
  if (opcode == ir::Opcode::cast) {
    const std::string name = text("{}_from_{}", type_tag(to), type_tag(from)), parameter = type_name(from) + " x";
    if (!is_float(from)) return helper(name, to, parameter, text("{}((u{})x)", wrapping_helper(to), type));
    const std::string limit = text("0x1p{}{}", 8 * size_of(to) - 1, by_float_type<const char*>(from, "f", ""));
    return helper(
        name, to, parameter,
        text("isnan(x) ? 0 : x <= -{0} ? {1}_MIN : x >= {0} ? {1}_MAX : ({2})x", limit, upper_case(to_text(to)), type));
  }
  const std::string name = text("{}_{}", ir::to_string(opcode), type_tag(to)), parameters = text("{0} a, {0} b", type);
  if (opcode == ir::Opcode::shift_right) return helper(name, to, parameters, text("({0})((u{0})a >> b)", type));
  if (opcode == ir::Opcode::divide) {
    return helper(name, to, parameters,
                  text("b == -1 ? {}(0, a) : a / b", integer_helper(ir::Opcode::subtract, to, to)), "b is not 0.");
  }
  const char* sign = opcode == ir::Opcode::add ? "+" : opcode == ir::Opcode::subtract ? "-" : "*";
  return helper(name, to, parameters, text("{0}((u{1})a {2} (u{1})b)", wrapping_helper(to), type, sign));
}

}  // namespace spool::detail::c99
