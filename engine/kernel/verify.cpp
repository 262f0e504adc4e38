#include "kernel/ir.hpp"
#include "kernel/scopes.hpp"
#include "runtime/text.hpp"

namespace spool::detail::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), scopes_(function) {}

  void check(Id id) {
    id_ = id;
    const Instruction& instruction = function_[id];
    for_each_operand(function_, instruction, [&](Id operand) {
      require(scopes_.is_in_scope(operand, id), "uses a value that is not in scope");
      const Opcode source = function_[operand].opcode;
      require(!has_effect(source) || source == Opcode::for_, "uses an instruction that has no value");
    });
    for_each_address(function_, instruction, [&](const Address& address) { check_address(address); });
    check_types(instruction);
  }

 private:
  void require(bool condition, std::string_view problem) const {
    if (!condition) fail("kernel IR: instruction {}, {}, {}", id_, to_string(function_[id_].opcode), problem);
  }

  void require_operands(std::initializer_list<Type> types) const {
    const Id* operand = function_[id_].operands;
    for (const Type type : types) {
      require(*operand != kNone, "has too few operands");
      require(function_[*operand++].type == type, "has an operand of the wrong type");
    }
    require(types.size() == 3 || *operand == kNone, "has too many operands");
  }

  void check_address(const Address& address) const {
    require(address.buffer < function_.buffers.size(), "has no buffer");
    const Buffer& buffer = function_.buffers[address.buffer];
    if (address.index != kNone) return require(function_[address.index].type == kIndex, "has an index of another type");
    if (buffer.kind == Buffer::Kind::local && function_[id_].opcode != Opcode::call)
      require(address.offset >= 0 && address.offset < buffer.size, "reaches outside its buffer");
  }

  void check_call(const CallSite& site) const {
    auto argument = site.arguments.begin();
    for (const Buffer& parameter : site.callee->buffers) {
      if (!parameter.is_argument()) continue;
      require(argument != site.arguments.end(), "has too few arguments");
      const Buffer& given = function_.buffers[argument++->buffer];
      require(given.type == parameter.type, "has an argument of the wrong type");
      if (parameter.kind == Buffer::Kind::output) require_writable(given);
    }
    require(argument == site.arguments.end(), "has too many arguments");
  }

  void require_writable(const Buffer& buffer) const {
    require(buffer.kind == Buffer::Kind::output || buffer.kind == Buffer::Kind::local, "writes a read-only buffer");
  }

  void check_types(const Instruction& instruction) const {
    const Type type = instruction.type;
    const Type first = instruction.operands[0] == kNone ? type : function_[instruction.operands[0]].type;
    const auto arithmetic = [&](bool type_fits, int arity) {
      require(type_fits, "does not take its type");
      arity == 1 ? require_operands({type}) : require_operands({type, type});
    };
    switch (instruction.opcode) {
      case Opcode::add:
      case Opcode::subtract:
      case Opcode::multiply:
      case Opcode::divide: return arithmetic(type != boolean, 2);
      case Opcode::remainder: return arithmetic(type == kIndex, 2);
      case Opcode::chain_multiply:
      case Opcode::chain_divide:
      case Opcode::absorbing_multiply: return arithmetic(is_float(type.dtype), 2);
      case Opcode::bit_and:
      case Opcode::bit_xor: return arithmetic(type == int32 || type == int64, 2);
      case Opcode::shift_right: return arithmetic(type == int64, 2);
      case Opcode::logical_and:
      case Opcode::logical_or: return arithmetic(type == boolean, 2);
      case Opcode::logical_not: return arithmetic(type == boolean, 1);
      case Opcode::negate:
      case Opcode::abs: return arithmetic(is_float(type.dtype), 1);
      case Opcode::math: return arithmetic(is_float(type.dtype), instruction.function->arity);
      case Opcode::equal:
      case Opcode::not_equal:
      case Opcode::less:
      case Opcode::less_equal:
        require(type == boolean, "does not give a bool");
        return require_operands({first, first});
      case Opcode::select: return require_operands({boolean, type, type});
      case Opcode::cast: return require_operands({first});
      case Opcode::load:
        return require(type == function_.buffers[instruction.address.buffer].type, "has the wrong type");
      case Opcode::store:
        require_writable(function_.buffers[instruction.address.buffer]);
        return require_operands({function_.buffers[instruction.address.buffer].type});
      case Opcode::check: return require_operands({boolean, int64, int64});
      case Opcode::call: return check_call(function_.calls[instruction.immediate]);
      case Opcode::for_: return require_operands({kIndex, kIndex});
      case Opcode::break_unless:
        require(scopes_.parent(id_) != kNone && function_[scopes_.parent(id_)].opcode == Opcode::while_,
                "is not directly in a while");
        [[fallthrough]];
      case Opcode::if_: return require_operands({boolean});
      case Opcode::constant:
      case Opcode::note:
      case Opcode::else_:
      case Opcode::while_:
      case Opcode::end: return require_operands({});
    }
  }

  const Function& function_;
  Scopes scopes_;
  Id id_ = 0;
};

}  // namespace

void verify(const Function& function) {
  Verifier verifier(function);
  for (Id id = 0; id < function.size(); ++id) verifier.check(id);
}

}  // namespace spool::detail::ir
