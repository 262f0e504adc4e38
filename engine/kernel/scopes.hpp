// How a function's regions nest, and where its buffers are written: what passes and back ends ask of its structure.
#pragma once

#include "kernel/ir.hpp"

namespace spool::detail::ir {

class Scopes {
 public:
  /// Throws unless the regions are balanced.
  explicit Scopes(const Function& function);

  /// The `for`, `if`, `else` or `while` that opens the innermost region around an instruction, or kNone. An `else` or
  /// an `end` belongs to the region that it closes.
  Id parent(Id id) const { return parents_[id]; }
  /// The `else` or `end` that closes the region which an instruction opens.
  Id end(Id opener) const { return ends_[opener]; }
  /// Whether `user` comes after `value`, and before its region closes.
  bool is_in_scope(Id value, Id user) const;

  /// How long `value` must last for a use at `user`: to the end of the outermost loop that holds only the use.
  Id needed_until(Id value, Id user) const;

  /// Whether an instruction strictly between two others may change the buffer. Arguments may be the same memory.
  bool is_written_between(BufferId buffer, Id first, Id last) const;

 private:
  const Function& function_;
  std::vector<Id> parents_, ends_;
  /// Ascending, by buffer. The arguments share the last list.
  std::vector<std::vector<Id>> writes_;
};

}  // namespace spool::detail::ir
