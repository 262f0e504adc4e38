// When each value is read, once products have been fused into the sums that use them.
#pragma once

#include <span>

#include "kernel/scopes.hpp"

namespace spool::detail::native {

class Lifetimes {
 public:
  Lifetimes(const ir::Function& function, const ir::Scopes& scopes);

  /// Whether a product has no code of its own, because the sum or difference that uses it computes it.
  bool is_fused(ir::Id product) const { return fused_[product]; }

  /// The instructions that read a value, in order.
  std::span<const ir::Id> uses(ir::Id value) const {
    return std::span(uses_).subspan(first_use_[value], first_use_[value + 1] - first_use_[value]);
  }
  /// The last instruction that needs it, which may be the end of a loop.
  ir::Id last_use(ir::Id value) const { return last_use_[value]; }

  /// Calls `visit` on each value whose last use is this instruction.
  template <class Visit>
  void for_each_dying(ir::Id instruction, const Visit& visit) const {
    for (ir::Id value = first_dying_[instruction]; value != ir::kNone; value = next_dying_[value]) visit(value);
  }

 private:
  std::vector<bool> fused_;
  std::vector<ir::Id> uses_, first_use_, last_use_;
  /// The values that die at an instruction form a list through these.
  std::vector<ir::Id> first_dying_, next_dying_;
};

}  // namespace spool::detail::native
