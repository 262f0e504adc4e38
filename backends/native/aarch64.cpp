// AArch64 with NEON, under the standard calling convention.
#include <asmjit/core.h>
// The assembler's header relies on the one above.
#include <asmjit/arm/a64assembler.h>

#include <utility>

#include "native/assembly.hpp"

namespace spool::detail::native {
namespace {

namespace a64 = asmjit::a64;
using A64 = a64::Inst;

// By Gpr. The entry's arguments are in registers that a callee preserves, and none is an argument of a call.
constexpr std::uint32_t kGeneralNumbers[] = {19, 20, 21, 22, 7, 8, 9, 10, 11, 12, 13, 14, 15};
static_assert(std::size(kGeneralNumbers) == static_cast<int>(Gpr::first_pointer) + kMaxPointerRegisters);
constexpr a64::GpX kAddressScratch = a64::x16;

// The caller's scratch register comes right after those that hold values. The last three take operands from memory.
constexpr Register kValueRegisters = 28, kFirstOwnScratch = 29;
constexpr int kNeonBytes = 16;

// The frame record, the registers for the entry's arguments, and the low halves of vector registers 8 to 15.
constexpr int kPairBytes = 16, kSavedPairs = 7;

a64::GpX x_register(Gpr gpr) { return a64::x(kGeneralNumbers[static_cast<int>(gpr)]); }

// As arithmetic names a register, as a load or a store does, and as bitwise instructions do.
a64::Vec numbers(Format format, Register reg) {
  if (format.lanes > 1) return format.is_single() ? a64::v(reg).s4() : a64::v(reg).d2();
  return format.is_single() ? a64::Vec(a64::s(reg)) : a64::Vec(a64::d(reg));
}
a64::Vec transferred(Format format, Register reg) { return format.lanes > 1 ? a64::v(reg).q() : numbers(format, reg); }
a64::Vec bits(Register reg) { return a64::v(reg).b16(); }
a64::Vec lane_of(Format format, Register reg, int lane) {
  return format.is_single() ? a64::v(reg).s(lane) : a64::v(reg).d(lane);
}

class Aarch64Emitter final : public AsmjitEmitter<a64::Assembler> {
 public:
  Aarch64Emitter() : AsmjitEmitter(asmjit::Arch::kAArch64) {}

  Traits traits() const override { return {kValueRegisters, kNeonBytes, false}; }

  std::size_t enter(bool) override {
    const std::size_t start = start_function();
    as_.sub(a64::sp, a64::sp, kSavedPairs * kPairBytes);
    transfer_saved_registers(A64::kIdStp, A64::kIdStp_v);
    as_.mov(a64::x29, a64::sp);
    for (std::uint32_t i = 0; i <= static_cast<std::uint32_t>(Gpr::pool); ++i)
      as_.mov(x_register(static_cast<Gpr>(i)), a64::x(i));
    return start;
  }

  void leave() override {
    as_.mov(a64::x0, x_register(Gpr::first));
    transfer_saved_registers(A64::kIdLdp, A64::kIdLdp_v);
    as_.add(a64::sp, a64::sp, kSavedPairs * kPairBytes);
    as_.ret(a64::x30);
  }

  void load(Format format, Register to, const Memory& from) override {
    as_.ldr(transferred(format, to), reachable(from, format.bytes()));
  }
  void store(Format format, const Memory& to, Register from) override {
    as_.str(transferred(format, from), reachable(to, format.bytes()));
  }
  void move(Format, Register to, Register from) override {
    if (to != from) as_.mov(bits(to), bits(from));
  }

  void gather(Format format, Register to, const Memory& from, std::int64_t step) override {
    load({format.dtype}, to, from);
    if (step == 0) as_.dup(numbers(format, to), lane_of(format, to, 0));
    for (int lane = 1; lane < format.lanes && step != 0; ++lane) {
      load({format.dtype}, kFirstOwnScratch, {from.base, from.offset + lane * step});
      as_.ins(lane_of(format, to, lane), lane_of(format, kFirstOwnScratch, 0));
    }
  }

  void scatter(Format format, const Memory& to, std::int64_t step, Register from) override {
    store({format.dtype}, to, from);
    for (int lane = 1; lane < format.lanes; ++lane) {
      as_.dup(numbers(format, kFirstOwnScratch), lane_of(format, from, lane));
      store({format.dtype}, {to.base, to.offset + lane * step}, kFirstOwnScratch);
    }
  }

  void arithmetic(Arithmetic operation, Format format, Register to, const Operand& a, const Operand& b) override {
    constexpr asmjit::InstId kInstructions[] = {A64::kIdFadd_v, A64::kIdFsub_v, A64::kIdFmul_v, A64::kIdFdiv_v};
    const Register left = loaded(format, a, 0), right = loaded(format, b, 1);
    as_.emit(kInstructions[static_cast<int>(operation)], numbers(format, to), numbers(format, left),
             numbers(format, right));
  }

  void multiply_add(Fused form, Format format, Register to, Operand a, Operand b, Operand c) override {
    const Register left = loaded(format, a, 0), right = loaded(format, b, 1), term = loaded(format, c, 2);
    if (format.lanes == 1) {
      constexpr asmjit::InstId kInstructions[] = {A64::kIdFmadd_v, A64::kIdFnmsub_v, A64::kIdFmsub_v};
      as_.emit(kInstructions[static_cast<int>(form)], numbers(format, to), numbers(format, left),
               numbers(format, right), numbers(format, term));
      return;
    }
    // The vector instructions add into their result.
    const Register sum = to == left || to == right ? kFirstOwnScratch + 2 : to;
    if (form == Fused::subtract) {
      as_.fneg(numbers(format, sum), numbers(format, term));
    } else {
      move(format, sum, term);
    }
    as_.emit(form == Fused::subtract_from ? A64::kIdFmls_v : A64::kIdFmla_v, numbers(format, sum),
             numbers(format, left), numbers(format, right));
    move(format, to, sum);
  }

  void unary(Unary operation, Format format, Register to, Register x) override {
    as_.emit(operation == Unary::sqrt ? A64::kIdFsqrt_v : A64::kIdFrintm_v, numbers(format, to), numbers(format, x));
  }

  // There is no "less", so the operands change places.
  void compare(ir::Opcode comparison, Format format, Register to, Register a, const Operand& b) override {
    constexpr asmjit::InstId kInstructions[] = {A64::kIdFcmeq_v, A64::kIdFcmeq_v, A64::kIdFcmgt_v, A64::kIdFcmge_v};
    const Register right = loaded(format, b, 0);
    as_.emit(kInstructions[static_cast<int>(comparison) - static_cast<int>(ir::Opcode::equal)], numbers(format, to),
             numbers(format, right), numbers(format, a));
    if (format.is_single() && format.lanes == 1) as_.dup(a64::v(to).s4(), a64::v(to).s(0));
    if (comparison == ir::Opcode::not_equal) as_.mvn(bits(to), bits(to));
  }

  void bitwise(Bitwise operation, Format format, Register to, Register a, const Operand& b) override {
    constexpr asmjit::InstId kInstructions[] = {A64::kIdAnd_v, A64::kIdOrr_v, A64::kIdEor_v};
    const Register right = loaded(format, b, 0);
    as_.emit(kInstructions[static_cast<int>(operation)], bits(to), bits(a), bits(right));
  }

  void select(Format format, Register to, Register mask, Register a, Register b) override {
    const Register result = to == a || to == b ? kFirstOwnScratch : to;
    move(format, result, mask);
    as_.bsl(bits(result), bits(a), bits(b));
    move(format, to, result);
  }

  void convert_float(DType to_type, Register to, Register from) override {
    as_.fcvt(numbers({to_type}, to), numbers({to_type == float32 ? float64 : float32}, from));
  }
  void convert_integer(DType to_type, Register to, Gpr from) override {
    as_.scvtf(numbers({to_type}, to), x_register(from));
  }

  void mask_to_integer(Format format, Gpr to, Register from) override {
    if (format.lanes > 1) as_.umaxv(a64::s(kFirstOwnScratch), a64::v(from).s4());
    as_.fmov(x_register(to), a64::d(format.lanes > 1 ? kFirstOwnScratch : from));
  }

  void load_integer(DType dtype, Gpr to, const Memory& from) override {
    const a64::Mem source = reachable(from, static_cast<int>(size_of(dtype)));
    const a64::GpX target = x_register(to);
    dtype == boolean ? as_.ldrb(target.w(), source)
    : dtype == int32 ? as_.ldrsw(target, source)
                     : as_.ldr(target, source);
  }

  void store_integer(DType dtype, const Memory& to, Gpr from) override {
    const a64::Mem target = reachable(to, static_cast<int>(size_of(dtype)));
    const a64::GpX source = x_register(from);
    dtype == boolean ? as_.strb(source.w(), target)
    : dtype == int32 ? as_.str(source.w(), target)
                     : as_.str(source, target);
  }

  void load_address(Gpr to, const Memory& memory) override { compute_address(x_register(to), memory); }
  void set_integer(Gpr to, std::int64_t number) override { as_.mov(x_register(to), number); }

  void combine_integers(ir::Opcode opcode, Gpr to, Gpr other) override {
    using enum ir::Opcode;
    if (ir::is_comparison(opcode)) {
      using Condition = asmjit::arm::CondCode;
      constexpr Condition kConditions[] = {Condition::kEQ, Condition::kNE, Condition::kLT, Condition::kLE};
      as_.cmp(x_register(to), x_register(other));
      as_.csetm(x_register(to), kConditions[static_cast<int>(opcode) - static_cast<int>(equal)]);
      return;
    }
    const asmjit::InstId instruction = opcode == add        ? A64::kIdAdd
                                       : opcode == subtract ? A64::kIdSub
                                       : opcode == multiply ? A64::kIdMul
                                       : opcode == bit_and  ? A64::kIdAnd
                                                            : A64::kIdEor;
    as_.emit(instruction, x_register(to), x_register(to), x_register(other));
  }

  void jump(Label label) override { as_.b(asmjit::Label(label)); }
  void jump_unless(Gpr nonzero, Label label) override {
    jump_unless_skipped(label, [&](const asmjit::Label& skip) { as_.cbnz(x_register(nonzero), skip); });
  }
  void jump_if_less(Gpr a, Gpr b, Label label) override {
    as_.cmp(x_register(a), x_register(b));
    jump_unless_skipped(label, [&](const asmjit::Label& skip) { as_.b_ge(skip); });
  }

  void call(std::uintptr_t function, std::initializer_list<Argument> arguments) override {
    std::uint32_t position = 0;
    for (const Argument& argument : arguments) {
      const a64::GpX target = a64::x(position++);
      if (const Memory* memory = std::get_if<Memory>(&argument)) {
        compute_address(target, *memory);
      } else {
        as_.mov(target, std::get<std::int64_t>(argument));
      }
    }
    as_.mov(kAddressScratch, function);
    as_.blr(kAddressScratch);
  }

 private:
  void transfer_saved_registers(asmjit::InstId general_pair, asmjit::InstId vector_pair) {
    int offset = 0;
    const auto next = [&] { return a64::ptr(a64::sp, std::exchange(offset, offset + kPairBytes)); };
    for (const std::uint32_t first : {29, 19, 21}) as_.emit(general_pair, a64::x(first), a64::x(first + 1), next());
    for (const std::uint32_t first : {8, 10, 12, 14}) as_.emit(vector_pair, a64::d(first), a64::d(first + 1), next());
  }

  void compute_address(const a64::GpX& to, const Memory& memory) {
    as_.mov(to, memory.offset);
    as_.add(to, to, x_register(memory.base));
  }

  // An instruction holds an offset of up to 4,095 times the size of its access.
  a64::Mem reachable(const Memory& memory, int bytes) {
    constexpr std::int64_t kOffsets = 4096;
    if (memory.offset >= 0 && memory.offset % bytes == 0 && memory.offset / bytes < kOffsets)
      return a64::ptr(x_register(memory.base), static_cast<std::int32_t>(memory.offset));
    as_.mov(kAddressScratch, memory.offset);
    return a64::ptr(x_register(memory.base), kAddressScratch);
  }

  Register loaded(Format format, const Operand& x, int scratch) {
    if (!x.is_memory()) return x.reg;
    load(format, kFirstOwnScratch + scratch, x.memory);
    return kFirstOwnScratch + scratch;
  }

  // A conditional branch reaches only 1 MiB, which a long function exceeds.
  template <class Skip>
  void jump_unless_skipped(Label label, const Skip& skip_if) {
    const asmjit::Label skip = as_.newLabel();
    skip_if(skip);
    jump(label);
    as_.bind(skip);
  }
};

}  // namespace

std::unique_ptr<Emitter> make_aarch64_emitter() { return std::make_unique<Aarch64Emitter>(); }

}  // namespace spool::detail::native
