// Elements as files store them, in more types than a tensor has.
#pragma once

#include <bit>
#include <spool/tensor.hpp>
#include <string>
#include <string_view>

namespace spool::detail {

static_assert(std::endian::native == std::endian::little, "elements are copied to files as they are");

/// An element type, as each format spells it. A format that lacks the type has an empty name or a zero.
struct StoredType {
  std::string_view numpy;
  std::string_view safetensors;
  int idx;
  std::size_t size;
  /// The narrowest that holds every value.
  DType dtype;
  void (*decode)(std::string_view bytes, bool big_endian, const Tensor& into);
};

std::span<const StoredType> stored_types();

/// The type that holds `dtype`'s elements unchanged.
const StoredType& stored_type(DType dtype);

/// Checks that the bytes fill the shape before it allocates anything.
Tensor decode_elements(const StoredType& type, const Shape& shape, std::string_view bytes, bool big_endian = false);

/// Appends the elements in row-major order.
void append_bytes(std::string& out, const Tensor& tensor);

/// Throws unless the tensor has elements to save.
void check_concrete(const Tensor& tensor);

}  // namespace spool::detail
