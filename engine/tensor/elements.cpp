#include "tensor/elements.hpp"

#include "runtime/text.hpp"

namespace spool {

std::string_view to_string(DType dtype) { return detail::traits_of(dtype).name; }

void detail::fail_invalid_type(DType dtype) { fail("{} is not the number of a type", index_of(dtype)); }

void detail::fail_not_float(DType dtype) { fail("expected a float type, but got {}", dtype); }

std::optional<DType> detail::parse_dtype(std::string_view name) {
  for (const DType dtype : kAllTypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace spool
