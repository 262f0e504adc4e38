// The part of the scalar tape that arithmetic on Reals writes to, inline in the user's code.
//
// A statement is one operation, and the nth gives slot n. It is the slots of its inputs, in one array, and zero, one or
// two partial derivatives in another. Slot 0 stands for every constant.
#pragma once

#include <spool/detail/compiler.h>

#include <cstdint>

SPOOL_API_BEGIN
namespace spool::detail {

enum class Form : std::uint8_t { sum, difference, one_partial, two_partials };

/// The slots of two inputs, of 31 bits each. The form is in their spare bits.
class Statement {
 public:
  static constexpr std::uint64_t kMaxSlots = (std::uint64_t{1} << 31) - 1;

  Statement() = default;
  constexpr Statement(Form form, std::uint64_t first, std::uint64_t second)
      : first_(static_cast<std::uint32_t>(2 * first + static_cast<unsigned>(form) / 2)),
        second_(static_cast<std::uint32_t>(2 * second + static_cast<unsigned>(form) % 2)) {}

  constexpr std::uint32_t first() const { return first_ / 2; }
  constexpr std::uint32_t second() const { return second_ / 2; }
  constexpr bool has_partials() const { return first_ % 2 != 0; }
  /// For a statement that has partials, and for one that has none.
  constexpr bool has_two_partials() const { return second_ % 2 != 0; }
  constexpr bool subtracts() const { return second_ % 2 != 0; }
  constexpr std::uint32_t partials() const { return has_partials() ? 1 + second_ % 2 : 0; }

 private:
  std::uint32_t first_;
  std::uint32_t second_;
};

/// The scalar tape that this thread is writing. While there is none, all of it is zero.
struct Cursor {
  /// By slot.
  Statement* statements;
  double* next_partial;
  /// The key of slot 0, with kMarked once the tape has a mark.
  std::uint64_t first_key;
  std::uint64_t slots;
  /// There is room for one more statement as long as `slots` is below this.
  std::uint64_t limit;
  /// The same, but zero while the tape may be differentiated twice. Then only sums and products are written inline,
  /// because the other operations need more than their partial derivatives.
  std::uint64_t nonlinear_limit;
};

SPOOL_DECLARE_THREAD_LOCAL(Cursor, cursor);

/// A key with this bit names a Var, and not a slot.
inline constexpr std::uint64_t kBoxed = std::uint64_t{1} << 63;
/// Set with kBoxed if that Var has no single value, because it is being traced or mapped.
inline constexpr std::uint64_t kAbstract = std::uint64_t{1} << 62;
/// The value may depend on what another thread's tape tracks. Its range of keys is marked, so that the tape can reject
/// it.
inline constexpr std::uint64_t kMarked = std::uint64_t{1} << 61;

}  // namespace spool::detail
SPOOL_API_END
