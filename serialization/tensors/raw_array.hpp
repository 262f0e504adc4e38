// Elements as files store them, in more types than a tensor has.
#pragma once

#include <bit>
#include <spool/tensor.hpp>
#include <spool/var.hpp>
#include <string>
#include <string_view>

#include "files/contents.hpp"
#include "files/file_bytes.hpp"

namespace spool::detail {

static_assert(std::endian::native == std::endian::little, "elements are copied to files as they are");

/// An element type, as each format spells it. A format that lacks the type has an empty name or a zero.
struct StoredType {
  std::string_view numpy;
  std::string_view safetensors;
  int idx;
  std::size_t size;
  /// What it is read as, which holds every value.
  DType dtype;
  /// Whether little-endian elements are already those of `dtype`.
  bool is_native;
  /// `first` is the number of elements before these, for messages.
  void (*decode)(std::string_view bytes, bool big_endian, void* into, std::int64_t first);
};

/// Each format's name for a type is in the list once or twice. The first is the one to read it as.
std::span<const StoredType> stored_types(NarrowTypes narrow = NarrowTypes::widen);

/// The type that holds `dtype`'s elements unchanged.
const StoredType& stored_type(DType dtype);

/// What a header says of an array.
struct StoredArray {
  const StoredType* type;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;

  /// Throws unless the elements take exactly `bytes` in the file, and the rank is within the limit.
  void check_fills(std::uint64_t bytes) const;
  /// The elements, once they are read.
  std::uint64_t bytes_in_memory() const;
  /// Takes all that is left of the stream, and needs next to no memory but the tensor's own.
  Tensor read(ByteStream& stream) const;
};

/// An array that has yet to be read from its file.
struct StoredTensor {
  StoredArray array;
  FileBytes bytes;

  Tensor read() const;
};

/// The elements in row-major order, as they are when the contents are written.
Contents elements_of(const Tensor& tensor);

/// Throws unless the tensor has elements to save.
void check_concrete(const Tensor& tensor);

}  // namespace spool::detail
