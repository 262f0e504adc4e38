#include "helpers/helpers.hpp"

#include "runtime/text.hpp"
#include "tensor/elements.hpp"
#include "text/spelling.hpp"
#include "text/system_names.hpp"

namespace spool::detail::c99 {
namespace {

std::string for_type(std::string_view source, DType dtype) {
  constexpr const char* kLimits[kTypeCount] = {"FLT", "DBL", "INT32", "INT64", ""};
  const std::string typed =
      replace_all(replace_all(std::string(source), "$T", type_name(dtype)), "$S", type_tag(dtype));
  return replace_all(replace_all(typed, "$F", dtype == float32 ? "f" : ""), "$L", kLimits[index_of(dtype)]);
}

}  // namespace

std::string helper_source(std::string_view name) {
  for (const Helpers family :
       {arithmetic_helpers(), array_helpers(), gamma_helpers(), matrix_helpers(), random_helpers()}) {
    for (const Helper& helper : family) {
      if (name == helper.name) return text("{}\n", helper.source);
      for (const DType dtype : kAllTypes) {
        if (name == text("{}_{}", helper.name, type_tag(dtype))) return for_type(helper.source, dtype) + '\n';
      }
    }
  }
  fail("cannot export as C: there is no helper {}", name);
}

std::string Functions::symbol(const std::string& name) const {
  const std::string plain = text("{}_{}", name == upper_case(name) ? upper_case(prefix_) : prefix_, name);
  return system_name(plain) == SystemName::none ? plain : plain + '_';
}

std::string Functions::resolve(std::string_view source) {
  constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string resolved;
  for (std::size_t at = source.find('@'); at != std::string_view::npos; at = source.find('@')) {
    resolved += source.substr(0, at);
    source.remove_prefix(at + 1);
    const std::string name(source.substr(0, source.find_first_not_of(kNameCharacters)));
    source.remove_prefix(name.size());
    resolved += symbol(name);
    if (name == upper_case(name) || !helpers_.insert(name).second) continue;
    add(resolve(helper_source(name)));  // This first adds the helpers that it calls.
  }
  return resolved.append(source);
}

}  // namespace spool::detail::c99
