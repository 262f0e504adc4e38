#include "statements/sweep.hpp"

namespace spool::detail {

bool NumberSweep::suits(const Differentiator& owner) {
  for (const Interpreter* active = context.top; active; active = active->below()) {
    if (!active->stops_gradients()) return false;
  }
  return owner.is_outermost();
}

void NumberSweep::add(const Slots& slots, const Var& direction) {
  const Tensor numbers = numbers_of(direction);
  std::size_t i = 0;
  for (const double number : numbers.data<double>()) directions_[slots[i++]] += number;
}

Var NumberSweep::gather(const Slots& slots, const Shape& shape) const {
  std::size_t zeros = 0;
  while (zeros < slots.count && directions_[slots[zeros]] == 0) ++zeros;
  if (zeros == slots.count) return {};
  Tensor result = allocate(float64, shape);
  double* numbers = elements<double>(result);
  for (std::size_t i = 0; i < slots.count; ++i) numbers[i] = directions_[slots[i]];
  return marked(std::move(result));
}

// The shares of constants go to slot 0, which is never read.
void NumberSweep::pull_back(const Position& begin, const Position& end) {
  if (begin.slots >= end.slots) return;
  double* cotangents = directions_.data();
  const Statement* statements = tape_.statements();
  const double* partial = tape_.partials() + end.partials;
  // Each statement is read one step early. The two arrays often lie at the same offset in their pages, and the
  // processor would then make that read wait for the write to its slot's cotangent.
  Statement next = statements[end.slots - 1];
  for (std::size_t slot = end.slots, stop = begin.slots; slot-- > stop;) {
    const Statement statement = std::exchange(next, statements[slot - 1]);
    const double g = cotangents[slot];
    if (!statement.has_partials()) {
      cotangents[statement.first()] += g;
      cotangents[statement.second()] += statement.subtracts() ? -g : g;
    } else if (statement.has_two_partials()) {
      partial -= 2;
      if (g == 0) continue;
      cotangents[statement.first()] += g * partial[0];
      cotangents[statement.second()] += g * partial[1];
    } else {
      partial -= 1;
      if (g != 0) cotangents[statement.first()] += g * partial[0];
    }
  }
}

// A plain product differs from chain_mul() only where it gives NaN, so only then are the tangents tested for zero.
void NumberSweep::push_forward(const Position& begin, const Position& end) {
  const auto times = [](double tangent, double partial) { return tangent == 0 ? 0 : tangent * partial; };
  double* tangents = directions_.data();
  const Statement* statements = tape_.statements();
  const double* partial = tape_.partials() + begin.partials;
  for (std::size_t slot = begin.slots, stop = end.slots; slot < stop; ++slot) {
    const Statement statement = statements[slot];
    const double first = tangents[statement.first()];
    double tangent = 0;
    if (!statement.has_partials()) {
      const double second = tangents[statement.second()];
      tangent = statement.subtracts() ? first - second : first + second;
    } else if (statement.has_two_partials()) {
      const double second = tangents[statement.second()];
      tangent = first * partial[0] + second * partial[1];
      if (std::isnan(tangent)) [[unlikely]]
        tangent = times(first, partial[0]) + times(second, partial[1]);
      partial += 2;
    } else {
      tangent = first * partial[0];
      if (std::isnan(tangent)) [[unlikely]]
        tangent = times(first, partial[0]);
      partial += 1;
    }
    tangents[slot] = tangent;
  }
}

}  // namespace spool::detail
