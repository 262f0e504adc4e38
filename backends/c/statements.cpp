// A function's effects as C statements, and the names of its variables.
#include "c/expressions.hpp"
#include "c/spelling.hpp"
#include "kernel/grid.hpp"

namespace spool::detail::c99 {
namespace {

using ir::Id;
using ir::kNone;
using ir::Opcode;
using Binding = Expressions::Binding;

class Statements {
 public:
  Statements(Unit& unit, const ir::Function& function, const Frame& frame, Code& code)
      : unit_(unit),
        function_(function),
        frame_(frame),
        code_(code),
        scopes_(function),
        expressions_(unit, function, scopes_, frame),
        taken_(frame.arguments.begin(), frame.arguments.end()),
        declared_by_(function.buffers.size(), kNone),
        grid_items_(frame.grid_item.empty() ? 0 : grid_size(function)) {
    taken_.insert(frame.reserved.begin(), frame.reserved.end());
  }

  void print() {
    declare_buffers();
    if (std::ranges::any_of(function_.calls, [](const ir::CallSite& site) { return site.callee->may_fail(); }))
      code_.line("{} {};", unit_.symbol("status"), status_ = declare("status"));
    for (Id id = 0; id < function_.size(); ++id) has_effect(function_[id].opcode) ? print_effect(id) : print_value(id);
  }

 private:
  // No name hides another, and those of a block are free again after it.
  std::string declare(const std::string& stem) {
    std::string name = stem;
    for (int copy = 2; !taken_.insert(name).second; ++copy) name = stem + to_text(copy);
    return blocks_.back().emplace_back(name);
  }

  std::string declare_numbered() {
    while (taken_.contains(text("v{}", numbered_))) ++numbered_;
    return text("v{}", numbered_++);
  }

  void begin_block() { blocks_.emplace_back(); }
  void end_block() {
    for (const std::string& name : blocks_.back()) taken_.erase(name);
    blocks_.pop_back();
  }

  std::string declare_local(ir::BufferId id) {
    const ir::Buffer& buffer = function_.buffers[id];
    const std::string name = declare(buffer.name ? buffer.name : "local");
    expressions_.bind_buffer(id, name);
    return text("{} {}", unit_.type_name(buffer.type), name);
  }

  // A variable is declared by its first store if every other use is in that scope. The rest are declared at the top.
  void declare_buffers() {
    std::vector<Id> first_use(function_.buffers.size(), kNone);
    for (Id id = 0; id < function_.size(); ++id) {
      for_each_address(function_, function_[id], [&](const ir::Address& address) {
        Id& first = first_use[address.buffer];
        if (first == kNone && function_[id].opcode == Opcode::store && function_.buffers[address.buffer].is_variable())
          declared_by_[address.buffer] = id;
        if (first != kNone && !scopes_.is_in_scope(first, id)) declared_by_[address.buffer] = kNone;
        first = std::min(first, id);
      });
    }
    for (ir::BufferId id = 0; id < function_.buffers.size(); ++id) {
      const ir::Buffer& buffer = function_.buffers[id];
      if (buffer.kind == ir::Buffer::Kind::constant) expressions_.bind_buffer(id, unit_.constant(buffer));
      if (buffer.kind != ir::Buffer::Kind::local || declared_by_[id] != kNone) continue;
      code_.line("{}{};", declare_local(id),
                 buffer.is_variable() ? " = 0" : text("[{}] = {{0}}", std::max<std::int64_t>(buffer.size, 1)));
    }
  }

  void print_value(Id id) {
    if (expressions_.is_inline(id) || !expressions_.is_used(id)) return;
    const ir::Instruction& instruction = function_[id];
    const std::string name = instruction.name ? declare(instruction.name) : declare_numbered();
    code_.line("const {} {} = {};{}", unit_.type_name(instruction.type), name, expressions_.value(id),
               instruction.source ? " " + comment(instruction.source) : "");
    expressions_.bind_value(id, name);
  }

  void print_effect(Id id) {
    const ir::Instruction& instruction = function_[id];
    const Id condition = instruction.operands[0];
    switch (instruction.opcode) {
      case Opcode::store: return print_store(id);
      case Opcode::check: return print_check(instruction);
      case Opcode::call: return print_call(function_.calls[instruction.immediate]);
      case Opcode::note: return code_.line("{}", comment(function_.notes[instruction.immediate]));
      case Opcode::for_: return print_for(id);
      case Opcode::while_: return print_while(id);
      case Opcode::break_unless:
        if (id != exit_in_header_) code_.line("if (!{}) break;", expressions_.value(condition, Binding::primary));
        return;
      case Opcode::if_: code_.open(text("if ({})", expressions_.value(condition))); return begin_block();
      case Opcode::else_:
        if (scopes_.end(id) > id + 1) code_.otherwise();
        end_block();
        return begin_block();
      default: code_.close(); return end_block();
    }
  }

  void print_store(Id id) {
    const ir::Address& address = function_[id].address;
    const Id stored = function_[id].operands[0];
    if (declared_by_[address.buffer] == id) {
      const std::string value = expressions_.value(stored);
      return code_.line("{} = {};", declare_local(address.buffer), value);
    }
    const std::string target = expressions_.element(address);
    const ir::Instruction& source = function_[stored];
    const bool is_update = expressions_.is_inline(stored) && source.opcode >= Opcode::add &&
                           source.opcode <= Opcode::divide && (is_float(source.type.dtype) || source.type.is_index) &&
                           expressions_.value(source.operands[0]) == target;
    if (!is_update) return code_.line("{} = {};", target, expressions_.value(stored));
    constexpr const char* kAssignments[] = {"+=", "-=", "*=", "/="};
    code_.line("{} {} {};", target, kAssignments[static_cast<int>(source.opcode) - static_cast<int>(Opcode::add)],
               expressions_.value(source.operands[1]));
  }

  void print_check(const ir::Instruction& check) {
    const ir::Failure& failure = function_.failures[check.immediate];
    const auto [condition, first, second] = check.operands;
    if (failure.status == ir::Status::inexact) return print_exact_call(condition);
    code_.line("if ({}) {}", expressions_.value(condition),
               frame_.on_failure ? frame_.on_failure(failure, expressions_.value(first), expressions_.value(second))
                                 : text("return {};", unit_.symbol(status_name(failure.status))));
  }

  void print_exact_call(Id condition) {
    Strings arguments = frame_.arguments;
    std::erase(arguments, "");
    const bool may_fail = function_.may_fail();
    code_.open(text("if ({})", expressions_.value(condition)));
    code_.list(text("{}{}(", may_fail ? "return " : "", unit_.function(*function_.exact)), arguments, ");");
    if (!may_fail) code_.line("return;");
    code_.close();
  }

  void print_call(const ir::CallSite& site) {
    Strings arguments;
    for (const ir::Address& argument : site.arguments) arguments.push_back(expressions_.pointer(argument));
    const bool may_fail = site.callee->may_fail();
    code_.list(text("{}{}(", may_fail ? status_ + " = " : "", unit_.function(*site.callee)), arguments, ");");
    if (may_fail) code_.line("if ({0} != {1}) return {0};", status_, unit_.symbol("OK"));
  }

  void print_for(Id id) {
    const ir::Instruction& loop = function_[id];
    const std::string type = unit_.type_name(ir::kIndex);
    const std::string begin = expressions_.value(loop.operands[0]),
                      end = expressions_.value(loop.operands[1], Binding::sum);
    begin_block();
    const std::string counter = declare(loop.name);
    expressions_.bind_value(id, counter);
    if (grid_items_ <= 1 || static_cast<ir::LoopKind>(loop.immediate) != ir::LoopKind::parallel)
      return code_.open(text("for ({0} {1} = {2}; {1} < {3}; ++{1})", type, counter, begin, end));
    grid_items_ /= function_[loop.operands[1]].immediate;
    code_.open("");
    code_.line("[[maybe_unused]] const {} {} = {} / {} % {};", type, counter, frame_.grid_item, grid_items_, end);
  }

  void print_while(Id id) {
    Id next = id + 1;
    while (expressions_.is_inline(next)) ++next;
    const bool starts_with_exit = function_[next].opcode == Opcode::break_unless;
    if (starts_with_exit) exit_in_header_ = next;
    code_.open(starts_with_exit ? text("while ({})", expressions_.value(function_[next].operands[0])) : "for (;;)");
    begin_block();
  }

  Unit& unit_;
  const ir::Function& function_;
  const Frame& frame_;
  Code& code_;
  ir::Scopes scopes_;
  Expressions expressions_;
  std::set<std::string> taken_;
  std::vector<Strings> blocks_ = {{}};
  int numbered_ = 0;
  std::string status_;
  /// By buffer: the store that declares it, if any.
  std::vector<Id> declared_by_;
  Id exit_in_header_ = kNone;
  /// The iterations of the grid's loops that are not open yet.
  std::int64_t grid_items_;
};

}  // namespace

void Unit::print(const ir::Function& function, const Frame& frame, Code& code) {
  Statements(*this, function, frame, code).print();
}

}  // namespace spool::detail::c99
