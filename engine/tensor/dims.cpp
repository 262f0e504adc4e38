#include "tensor/dims.hpp"

#include <atomic>

#include "runtime/text.hpp"

namespace spool {
namespace detail {

Dim fresh_symbol() {
  static std::atomic<Dim> next{kFirstSymbol};
  return next.fetch_add(1, std::memory_order_relaxed);
}

Shape fresh_symbols(std::size_t rank) {
  Shape shape(rank);
  std::generate(shape.begin(), shape.end(), fresh_symbol);
  return shape;
}

bool is_known(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](Dim dim) { return is_known(dim); });
}

bool may_equal(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Dim x, Dim y) { return may_equal(x, y); });
}

Dim product(const Shape& shape, std::size_t begin, std::size_t end) {
  Dim known = 1;
  Dim symbol = 0;
  int symbols = 0;
  bool empty = false;
  for (std::size_t i = begin; i < end; ++i) {
    if (shape[i] == 0) {
      empty = true;  // Keep checking for overflow, because strides multiply the other sizes.
    } else if (!is_known(shape[i])) {
      symbol = shape[i];
      ++symbols;
    } else if (SPOOL_MUL_OVERFLOWS(known, shape[i], &known)) {
      fail("shape {} has too many elements", shape);
    }
  }
  if (empty) return 0;
  return symbols == 0 ? known : symbols == 1 && known == 1 ? symbol : fresh_symbol();
}

Axes axis_range(std::int64_t begin, std::int64_t end) {
  Axes axes;
  for (std::int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  Dim* aligned = result.end() - b.size();
  for (const Dim other : b) {
    Dim& dim = *aligned++;
    if (dim == other || other == 1) continue;
    if (dim == 1) {
      dim = other;
    } else if (!may_equal(dim, other)) {
      return std::nullopt;
    } else {
      dim = is_known(dim) || is_known(other) ? better_known(dim, other) : fresh_symbol();
    }
  }
  return result;
}

std::string describe(DType dtype, const Shape& shape) { return text("{}{}", dtype, shape); }

}  // namespace detail

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const detail::Dim dim : shape) sizes.push_back(detail::is_known(dim) ? std::to_string(dim) : "?");
  return detail::text("[{}]", detail::join(sizes));
}

}  // namespace spool
