#include "kernel/grid.hpp"

#include "kernel/scopes.hpp"

namespace spool::detail::ir {

std::int64_t grid_size(const Function& function) {
  const Scopes scopes(function);
  std::int64_t size = 1;
  for (Id first = 0, end = function.size();;) {
    Id last = end;
    while (first < last && !has_effect(function[first].opcode)) ++first;
    while (last > first && !has_effect(function[last - 1].opcode)) --last;
    if (first == last || function[first].opcode != Opcode::for_ || scopes.end(first) != last - 1 ||
        static_cast<LoopKind>(function[first].immediate) != LoopKind::parallel) {
      return size;
    }
    size *= function[function[first++].operands[1]].immediate;
    end = last - 1;
  }
}

}  // namespace spool::detail::ir
