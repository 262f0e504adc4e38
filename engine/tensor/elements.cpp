#include "tensor/elements.hpp"

namespace spool {

std::string_view to_string(DType dtype) {
  constexpr std::string_view kNames[] = {"float32", "float64", "int32", "int64", "bool"};
  return kNames[detail::index_of(dtype)];
}

std::optional<DType> detail::parse_dtype(std::string_view name) {
  for (const DType dtype : kAllTypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace spool
