// The loops and sums that most `emit` functions are made of.
#pragma once

#include <spool/shape.hpp>

#include "kernel/builder.hpp"

namespace spool::detail::ir {

/// An array, and its strides over the shape of a walk.
struct Strided {
  Array array;
  Shape strides;
};
using Arrays = std::vector<Array>;

/// Visits a shape in row-major order, with as few loops as the strides allow. `body` gets each array at the position.
void walk(Builder& code, const char* name, Shape shape, std::vector<Strided> operands, LoopKind kind,
          FunctionRef<void(const Arrays&)> body);

/// The same, in parallel loops. Positions may not depend on each other.
inline void for_each_position(Builder& code, const Shape& shape, std::vector<Strided> operands,
                              FunctionRef<void(const Arrays&)> body) {
  walk(code, "i", shape, std::move(operands), LoopKind::parallel, body);
}

/// A loop for each axis. `body` gets the indices.
void for_each_index(Builder& code, const char* name, const Shape& shape,
                    FunctionRef<void(std::span<const Value>)> body);

/// These convert the elements to the type of `to`.
void copy(const Shape& shape, const Strided& from, const Strided& to);
void copy(const Array& from, const Array& to, std::int64_t count);
void fill(const Array& to, std::int64_t count, const Value& value);

/// Fails unless an integer is from `lowest` to just below `length`. Otherwise `body` gets it as an index, counted from
/// the end if it is negative. `pattern` formats the integer and the length.
void with_checked_index(const Value& integer, std::int64_t lowest, std::int64_t length, const char* pattern,
                        FunctionRef<void(const Value&)> body);

/// A running sum of at most `terms` terms. Many float32s are added with compensation, which needs no float64.
class Sum {
 public:
  Sum(Builder& code, DType dtype, std::int64_t terms, const char* name = "sum");

  void add(const Value& term) const;
  Value total() const;

 private:
  struct Compensation {
    /// `part` is the plain sum of the last `count` terms.
    Reference excess, part, count;
  };

  Reference total_;
  std::optional<Compensation> compensation_;
};

/// Sums that are kept in the elements of an array, each of which takes at most `terms` terms. The sum of bools is `or`.
class ScatteredSums {
 public:
  ScatteredSums(const Array& totals, std::int64_t size, std::int64_t terms);

  /// `place` points into the array.
  void add(const Array& place, const Value& term) const;

 private:
  Array totals_;
  std::optional<Array> excess_;
};

}  // namespace spool::detail::ir
