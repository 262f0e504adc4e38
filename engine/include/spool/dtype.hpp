// The types of a tensor's elements.
#pragma once

#include <spool/detail/compiler.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

SPOOL_API_BEGIN
namespace spool {

// Checkpoints hash these numbers, so they must not change.
/// The type of a tensor's elements. The last four are narrow: they store values, and must be cast for arithmetic.
enum class DType : std::uint8_t { float32, float64, int32, int64, boolean, float16, bfloat16, int8, uint8 };

/// Single precision, which is the default for new tensors.
inline constexpr DType float32 = DType::float32;
/// Double precision.
inline constexpr DType float64 = DType::float64;
/// 32-bit integers, which wrap when they overflow.
inline constexpr DType int32 = DType::int32;
/// 64-bit integers, which is the type of indices and shapes.
inline constexpr DType int64 = DType::int64;
/// What comparisons give.
inline constexpr DType boolean = DType::boolean;
/// IEEE 754's half precision. It is narrow.
inline constexpr DType float16 = DType::float16;
/// The upper half of a float32. It is narrow.
inline constexpr DType bfloat16 = DType::bfloat16;
/// Signed bytes. It is narrow.
inline constexpr DType int8 = DType::int8;
/// Unsigned bytes. It is narrow.
inline constexpr DType uint8 = DType::uint8;

/// An element of a float16 tensor, in IEEE 754's binary16 format. Tensor::cast() converts to and from it.
struct Float16 {
  /// The sign, 5 bits of exponent and 10 of fraction.
  std::uint16_t bits;
};

/// An element of a bfloat16 tensor. Tensor::cast() converts to and from it.
struct BFloat16 {
  /// The upper half of a float's bits.
  std::uint16_t bits;
};

/// What a reader does with a file's float16, bfloat16, int8 and uint8 elements.
enum class NarrowTypes {
  /// They become float32 and int32.
  widen,
  /// They stay as they are.
  keep,
};

}  // namespace spool
SPOOL_API_END

// To add a type, append an enumerator and a row. The build then fails wherever code has to be told about it: the
// library is compiled with -Werror=switch, and its other tables assert their lengths.
//
// The table is not exported, so that the library reads it without going through the global offset table.
namespace spool::detail {

enum class TypeKind : std::uint8_t { floating, integer, boolean, half, byte };

struct TypeTraits {
  DType dtype;
  std::string_view name;
  TypeKind kind;
  std::size_t size;
};

/// A row of the table, for the C++ type T.
template <class T>
struct TypeRow : TypeTraits {
  constexpr TypeRow(DType type, std::string_view label, TypeKind type_kind)
      : TypeTraits{type, label, type_kind, sizeof(T)} {}
};

/// A row is found by its DType in `rows`, or by its C++ type as a base class.
template <class... Types>
struct TypeTable : TypeRow<Types>... {
  constexpr explicit TypeTable(TypeRow<Types>... each) : TypeRow<Types>(each)..., rows{each...} {}

  TypeTraits rows[sizeof...(Types)];
};

/// In the order of DType.
inline constexpr TypeTable kTypeTable{
    TypeRow<float>(float32, "float32", TypeKind::floating),   TypeRow<double>(float64, "float64", TypeKind::floating),
    TypeRow<std::int32_t>(int32, "int32", TypeKind::integer), TypeRow<std::int64_t>(int64, "int64", TypeKind::integer),
    TypeRow<bool>(boolean, "bool", TypeKind::boolean),        TypeRow<Float16>(float16, "float16", TypeKind::half),
    TypeRow<BFloat16>(bfloat16, "bfloat16", TypeKind::half),  TypeRow<std::int8_t>(int8, "int8", TypeKind::byte),
    TypeRow<std::uint8_t>(uint8, "uint8", TypeKind::byte),
};

constexpr const TypeTraits& traits_of(DType dtype) { return kTypeTable.rows[static_cast<int>(dtype)]; }

constexpr unsigned type_bit(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

/// The type_bit() of every type of one kind.
template <TypeKind Kind>
inline constexpr unsigned kTypeBits = [] {
  unsigned bits = 0;
  for (const TypeTraits& row : kTypeTable.rows) bits |= row.kind == Kind ? type_bit(row.dtype) : 0;
  return bits;
}();

}  // namespace spool::detail

SPOOL_API_BEGIN
namespace spool {

/// The C++ types that a tensor can hold: float, double, std::int32_t, std::int64_t, bool, Float16, BFloat16,
/// std::int8_t and std::uint8_t.
template <class T>
concept Element = std::derived_from<decltype(detail::kTypeTable), detail::TypeRow<T>>;

/// The DType of a C++ type.
template <Element T>
inline constexpr DType dtype_of = static_cast<const detail::TypeRow<T>&>(detail::kTypeTable).dtype;

/// The name that files use, such as "float32" or "bool".
std::string_view to_string(DType dtype);

/// The bytes in one element.
constexpr std::size_t size_of(DType dtype) { return detail::traits_of(dtype).size; }

/// Whether values of this type have gradients, as those of float32 and float64 do.
constexpr bool is_float(DType dtype) {
  return (detail::kTypeBits<detail::TypeKind::floating> & detail::type_bit(dtype)) != 0;
}

/// Whether it is float16, bfloat16, int8 or uint8.
constexpr bool is_narrow(DType dtype) {
  constexpr unsigned kNarrow = detail::kTypeBits<detail::TypeKind::half> | detail::kTypeBits<detail::TypeKind::byte>;
  return (kNarrow & detail::type_bit(dtype)) != 0;
}

}  // namespace spool
SPOOL_API_END
