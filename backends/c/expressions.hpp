// A function's values as C expressions.
//
// A variable for every instruction would be unreadable, so a value is written out where it is used if that neither
// repeats real work nor moves a load past a store.
#pragma once

#include "c/unit.hpp"
#include "kernel/scopes.hpp"

namespace spool::detail::c99 {

class Expressions {
 public:
  Expressions(Unit& unit, const ir::Function& function, const ir::Scopes& scopes, const Frame& frame);

  /// Whether the value needs no variable of its own.
  bool is_inline(ir::Id id) const { return inline_[id]; }
  /// Whether the printed code reads it at all.
  bool is_used(ir::Id id) const { return uses_[id] > 0; }

  /// From now on a value is this variable, or a buffer is this array or variable.
  void bind_value(ir::Id id, std::string name) { values_[id] = std::move(name); }
  void bind_buffer(ir::BufferId id, std::string name) { buffers_[id] = std::move(name); }

  /// C's precedence, loosest first.
  enum class Binding : std::uint8_t { choice, logic, comparison, sum, product, unary, primary };

  /// In parentheses, unless it binds at least as tightly as `context` needs.
  std::string value(ir::Id id, Binding context = Binding::choice) const;
  std::string element(const ir::Address& address) const;
  std::string pointer(const ir::Address& address) const;

 private:
  struct Expression {
    std::string text;
    Binding binding;
  };

  void choose_inline_values(const ir::Scopes& scopes);
  bool is_one_variable(ir::BufferId id) const;
  std::string position(const ir::Address& address) const;
  Expression expression(ir::Id id) const;
  Expression infix(const ir::Instruction& instruction, std::string_view symbol, Binding binding) const;
  Expression comparison(const ir::Instruction& instruction) const;
  Expression conversion(const ir::Instruction& instruction) const;
  Expression call(const std::string& function, const ir::Instruction& instruction) const;

  Unit& unit_;
  const ir::Function& function_;
  const Frame& frame_;
  std::vector<bool> inline_;
  /// How often the printed code would compute each value if it were inline, up to 2.
  std::vector<int> uses_;
  Strings values_, buffers_;
};

}  // namespace spool::detail::c99
