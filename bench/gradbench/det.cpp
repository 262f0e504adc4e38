// The determinant of an ℓ × ℓ matrix, by recursive expansion in minors.
#include <bit>
#include <spool/real.hpp>
#include <spool/tape.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

// The minor that has the rows from `row` down, and the columns whose bits are set.
template <class T>
T expand_minor(const T* row, int width, std::uint32_t columns) {
  if ((columns & (columns - 1)) == 0) return row[std::countr_zero(columns)];
  T total = 0;
  bool adds = true;
  for (std::uint32_t rest = columns; rest != 0; rest &= rest - 1, adds = !adds) {
    const int column = std::countr_zero(rest);
    const T term = row[column] * expand_minor(row + width, width, columns & ~(1U << column));
    total = adds ? total + term : total - term;
  }
  return total;
}

template <class T>
T determinant(const std::vector<T>& elements, int width) {
  return expand_minor(elements.data(), width, (1U << width) - 1);
}

int matrix_width(const Input& input) {
  const std::int64_t width = input.count("ell");
  if (width < 1 || width > 31) throw spool::Error("the field 'ell' must be from 1 to 31");
  if (input.tensor("A", 1).size() != width * width) throw spool::Error("the field 'A' must have ell² elements");
  return static_cast<int>(width);
}

}  // namespace

Module det() {
  const auto primal = [](const Input& input) {
    return direct([width = matrix_width(input), elements = input.tensor("A", 1).to_vector()] {
      return Output{{"", spool::scalar(determinant(elements, width))}};
    });
  };
  const auto gradient = [](const Input& input) {
    return direct([width = matrix_width(input), elements = input.tensor("A", 1).to_vector()] {
      spool::Tape tape;
      const std::vector<spool::Real> a = tape.watch(elements);
      return Output{{"", pack(tape.gradient(determinant(a, width), a)).value()}};
    });
  };
  return {{"primal", primal}, {"gradient", gradient}};
}

}  // namespace gradbench
