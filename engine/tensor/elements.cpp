#include "tensor/elements.hpp"

#include "runtime/text.hpp"

namespace spool {

std::string_view to_string(DType dtype) { return detail::traits_of(dtype).name; }

void detail::fail_not_computed(DType dtype) {
  if (index_of(dtype) >= kTypeCount) fail("{} is not the number of a type", index_of(dtype));
  fail("{} only stores values: use {} here, and cast()", dtype, widened(dtype));
}

void detail::fail_not_float(DType dtype) { fail("expected float32 or float64, but got {}", dtype); }

std::vector<std::string> detail::type_names() {
  std::vector<std::string> names;
  for (const DType dtype : kAllTypes) names.emplace_back(to_string(dtype));
  return names;
}

std::optional<DType> detail::parse_dtype(std::string_view name) {
  for (const DType dtype : kAllTypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace spool
