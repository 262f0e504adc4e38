// x86-64 with AVX2 and FMA, or with AVX-512.
//
// AVX-512 brings twice the registers and twice the width. Its comparisons write mask registers, whose bits are spread
// over a vector register at once, so that both variants keep conditions the same way.
#include <asmjit/x86.h>

#include "native/assembly.hpp"

namespace spool::detail::native {
namespace {

namespace x86 = asmjit::x86;
namespace Inst = x86::Inst;

// By Gpr. The entry's arguments are in registers that a callee preserves.
constexpr x86::Gpq kGeneral[] = {x86::r12, x86::r13, x86::rbx, x86::rbp, x86::rax, x86::rdx, x86::rsi,
                                 x86::rdi, x86::rcx, x86::r8,  x86::r9,  x86::r10, x86::r11};
static_assert(std::size(kGeneral) == static_cast<int>(Gpr::first_pointer) + kMaxPointerRegisters);
constexpr x86::Gpq kArguments[] = {x86::rdi, x86::rsi, x86::rdx, x86::rcx};

// The functions that the code calls keep to the system's own convention. On Windows they may use 32 bytes of their
// caller's stack.
#ifdef _WIN32
constexpr x86::Gpq kCalleeArguments[] = {x86::rcx, x86::rdx, x86::r8, x86::r9};
constexpr int kShadowBytes = 32;
#else
constexpr auto& kCalleeArguments = kArguments;
constexpr int kShadowBytes = 0;
#endif

// Long code is fetched from the second-level cache, so its speed is that at which its bytes come. An offset takes one
// byte and not four if it is within a window of 256 around its base. The frame's and the pool's registers therefore
// point to the middle of their first windows, and in a long function these registers point into the frame's next ones.
// The first two survive a call, and the others then hold no pointers.
constexpr int kWindowBytes = 256, kHalfWindow = 128;
constexpr x86::Gpq kWindows[] = {x86::r14, x86::r15, x86::rcx, x86::r8, x86::r9, x86::r10, x86::r11};
constexpr int kPreservedWindows = 2, kWindowCount = std::size(kWindows);
constexpr x86::Gpq kSaved[] = {x86::r12, x86::r13, x86::rbx, x86::rbp, x86::r14, x86::r15};

constexpr int kXmmBytes = 16, kYmmBytes = 32, kZmmBytes = 64;

/// An instruction's four forms: for one double, one float, packed doubles and packed floats.
struct Forms {
  asmjit::InstId sd, ss, pd, ps;

  asmjit::InstId operator()(Format format) const {
    return format.lanes == 1 ? (format.is_single() ? ss : sd) : (format.is_single() ? ps : pd);
  }
};
#define SPOOL_FORMS(name) \
  Forms { Inst::kIdV##name##sd, Inst::kIdV##name##ss, Inst::kIdV##name##pd, Inst::kIdV##name##ps }

constexpr Forms kMove{Inst::kIdVmovsd, Inst::kIdVmovss, Inst::kIdVmovups, Inst::kIdVmovups};
constexpr Forms kArithmetic[] = {SPOOL_FORMS(add), SPOOL_FORMS(sub), SPOOL_FORMS(mul), SPOOL_FORMS(div)};
// By Fused. The digits say which operands are multiplied, and which is added.
constexpr Forms kFused132[] = {SPOOL_FORMS(fmadd132), SPOOL_FORMS(fmsub132), SPOOL_FORMS(fnmadd132)};
constexpr Forms kFused213[] = {SPOOL_FORMS(fmadd213), SPOOL_FORMS(fmsub213), SPOOL_FORMS(fnmadd213)};
constexpr Forms kFused231[] = {SPOOL_FORMS(fmadd231), SPOOL_FORMS(fmsub231), SPOOL_FORMS(fnmadd231)};
constexpr Forms kSqrt = SPOOL_FORMS(sqrt), kRound = SPOOL_FORMS(round), kRoundAvx512 = SPOOL_FORMS(rndscale);
constexpr Forms kCompare = SPOOL_FORMS(cmp);
#undef SPOOL_FORMS

x86::Gpq general(Gpr gpr) { return kGeneral[static_cast<int>(gpr)]; }

x86::Vec vector(Format format, Register reg) {
  if (format.bytes() == kZmmBytes) return x86::zmm(reg);
  if (format.bytes() == kYmmBytes) return x86::ymm(reg);
  return x86::xmm(reg);
}

class X86Emitter final : public AsmjitEmitter<x86::Assembler> {
 public:
  explicit X86Emitter(bool avx512) : AsmjitEmitter(asmjit::Arch::kX64), avx512_(avx512), scratch_(avx512 ? 31 : 15) {}

  // The saved registers and the return address leave the stack 8 bytes short of the alignment that calls need.
  std::size_t enter(bool is_long_and_scalar) override {
    const std::size_t start = start_function();
    as_.endbr64();
    for (const x86::Gpq& saved : kSaved) as_.push(saved);
    as_.sub(x86::rsp, kShadowBytes + 8);
    as_.mov(general(Gpr::inputs), kArguments[0]);
    as_.mov(general(Gpr::outputs), kArguments[1]);
    as_.lea(general(Gpr::frame), x86::ptr(kArguments[2], kHalfWindow));
    as_.lea(general(Gpr::pool), x86::ptr(kArguments[3], kHalfWindow));
    windows_ = is_long_and_scalar ? kWindowCount : 0;
    open_windows(0);
    uses_upper_halves_ = false;
    return start;
  }

  Traits traits() const override {
    return {.registers = scratch_,
            .vector_bytes = avx512_ ? kZmmBytes : kYmmBytes,
            .has_memory_operands = true,
            .pointer_registers = kMaxPointerRegisters - std::max(windows_ - kPreservedWindows, 0),
            .near_bytes = windows_ == 0 ? 0 : (windows_ + 1) * kWindowBytes};
  }

  void leave() override {
    clear_upper_halves();
    as_.add(x86::rsp, kShadowBytes + 8);
    for (std::size_t i = std::size(kSaved); i-- > 0;) as_.pop(kSaved[i]);
    as_.ret();
  }

  void load(Format format, Register to, const Memory& from) override {
    as_.emit(kMove(format), written(format, to), address(from));
  }
  void store(Format format, const Memory& to, Register from) override {
    as_.emit(kMove(format), address(to), vector(format, from));
  }
  void move(Format format, Register to, Register from) override {
    if (to != from) as_.emit(Inst::kIdVmovaps, written(format, to), vector(format, from));
  }

  // The processor's own gathers and scatters are no faster than this, and on many models much slower.
  void gather(Format format, Register to, const Memory& from, std::int64_t step) override {
    const x86::Vec whole = written(format, to);
    if (step == 0) {
      as_.emit(format.is_single() ? Inst::kIdVbroadcastss : Inst::kIdVbroadcastsd, whole, address(from));
      return;
    }
    const int in_part = kXmmBytes / format.width();
    for (int lane = 0; lane < format.lanes; ++lane) {
      const int part = lane / in_part, position = lane % in_part;
      const x86::Xmm target = x86::xmm(part == 0 ? to : scratch_);
      const x86::Mem element = address(from, lane * step);
      if (position == 0) {
        as_.emit(kMove({format.dtype}), target, element);
      } else if (format.is_single()) {
        as_.vinsertps(target, target, element, position << 4);
      } else {
        as_.vmovhpd(target, target, element);
      }
      if (part > 0 && position == in_part - 1)
        as_.emit(avx512_ ? Inst::kIdVinsertf32x4 : Inst::kIdVinsertf128, whole, whole, target, part);
    }
  }

  void scatter(Format format, const Memory& to, std::int64_t step, Register from) override {
    const int in_part = kXmmBytes / format.width();
    for (int lane = 0; lane < format.lanes; ++lane) {
      const int part = lane / in_part, position = lane % in_part;
      const x86::Xmm source = x86::xmm(part == 0 ? from : scratch_);
      const x86::Mem element = address(to, lane * step);
      if (part > 0 && position == 0)
        as_.emit(avx512_ ? Inst::kIdVextractf32x4 : Inst::kIdVextractf128, source, vector(format, from), part);
      if (position == 0) {
        as_.emit(kMove({format.dtype}), element, source);
      } else if (format.is_single()) {
        as_.vextractps(element, source, position);
      } else {
        as_.vmovhpd(element, source);
      }
    }
  }

  void arithmetic(Arithmetic operation, Format format, Register to, const Operand& a, const Operand& b) override {
    const bool commutes = operation == Arithmetic::add || operation == Arithmetic::multiply;
    if (a.is_memory() && !b.is_memory() && commutes) return arithmetic(operation, format, to, b, a);
    as_.emit(kArithmetic[static_cast<int>(operation)](format), written(format, to), in_register(format, a),
             operand(format, b));
  }

  // The instruction overwrites one of its operands, and can read one from memory.
  void multiply_add(Fused form, Format format, Register to, Operand a, Operand b, Operand c) override {
    if (a.reg != to && b.reg != to && c.reg != to) {
      Operand& replaced = a.is_memory() ? a : b.is_memory() ? b : c;
      replaced.is_memory() ? load(format, to, replaced.memory) : move(format, to, replaced.reg);
      replaced = to;
    }
    const auto emit = [&](const Forms(&forms)[3], const Operand& second, const Operand& third) {
      as_.emit(forms[static_cast<int>(form)](format), written(format, to), in_register(format, second),
               operand(format, third));
    };
    if (c.reg == to) return a.is_memory() ? emit(kFused231, b, a) : emit(kFused231, a, b);
    const Operand& other = a.reg == to ? b : a;
    c.is_memory() ? emit(kFused213, other, c) : emit(kFused132, c, other);
  }

  void unary(Unary operation, Format format, Register to, Register x) override {
    constexpr int kDownWithoutException = 9;
    const asmjit::InstId instruction = (operation == Unary::sqrt ? kSqrt : avx512_ ? kRoundAvx512 : kRound)(format);
    asmjit::Operand operands[4] = {written(format, to), vector(format, x), vector(format, x)};
    std::size_t count = format.lanes == 1 ? 3 : 2;
    if (operation == Unary::floor) operands[count++] = asmjit::Imm(kDownWithoutException);
    as_.emitOpArray(instruction, operands, count);
  }

  void compare(ir::Opcode comparison, Format format, Register to, Register a, const Operand& b) override {
    // Equal, not equal, less and less or equal. A quiet NaN raises no exception in these.
    constexpr int kPredicates[] = {0x00, 0x04, 0x11, 0x12};
    const int predicate = kPredicates[static_cast<int>(comparison) - static_cast<int>(ir::Opcode::equal)];
    const x86::Vec result = written(format, to);
    if (avx512_) {
      as_.emit(kCompare(format), x86::k1, vector(format, a), operand(format, b), predicate);
      as_.emit(format.is_single() && format.lanes > 1 ? Inst::kIdVpmovm2d : Inst::kIdVpmovm2q, result, x86::k1);
      return;
    }
    as_.emit(kCompare(format), result, vector(format, a), operand(format, b), predicate);
    if (format.is_single() && format.lanes == 1) as_.vmovsldup(result, result);
  }

  void bitwise(Bitwise operation, Format format, Register to, Register a, const Operand& b) override {
    constexpr asmjit::InstId kInstructions[] = {Inst::kIdVandps, Inst::kIdVorps, Inst::kIdVxorps};
    as_.emit(kInstructions[static_cast<int>(operation)], written(format, to), vector(format, a), operand(format, b));
  }

  void select(Format format, Register to, Register mask, Register a, Register b) override {
    if (!avx512_) {
      as_.emit(Inst::kIdVblendvps, written(format, to), vector(format, b), vector(format, a), vector(format, mask));
      return;
    }
    constexpr int kFirstChoosesSecondOrThird = 0xCA;
    const Register result = to == a || to == b ? scratch_ : to;
    move(format, result, mask);
    as_.emit(Inst::kIdVpternlogd, vector(format, result), vector(format, a), vector(format, b),
             kFirstChoosesSecondOrThird);
    move(format, to, result);
  }

  void convert_float(DType to_type, Register to, Register from) override {
    as_.emit(to_type == float32 ? Inst::kIdVcvtsd2ss : Inst::kIdVcvtss2sd, x86::xmm(to), x86::xmm(from),
             x86::xmm(from));
  }

  // The instruction keeps the register's other lanes, so it would wait for them if they were not cleared.
  void convert_integer(DType to_type, Register to, Gpr from) override {
    as_.vxorps(x86::xmm(to), x86::xmm(to), x86::xmm(to));
    as_.emit(to_type == float32 ? Inst::kIdVcvtsi2ss : Inst::kIdVcvtsi2sd, x86::xmm(to), x86::xmm(to), general(from));
  }

  void mask_to_integer(Format format, Gpr to, Register from) override {
    if (format.lanes == 1) {
      as_.vmovq(general(to), x86::xmm(from));
    } else if (avx512_) {
      as_.vpmovd2m(x86::k1, vector(format, from));
      as_.kmovw(general(to).r32(), x86::k1);
    } else {
      as_.vmovmskps(general(to).r32(), vector(format, from));
    }
  }

  void load_integer(DType dtype, Gpr to, const Memory& from) override {
    x86::Mem source = address(from);
    source.setSize(static_cast<std::uint32_t>(size_of(dtype)));
    as_.emit(dtype == boolean ? Inst::kIdMovzx : dtype == int32 ? Inst::kIdMovsxd : Inst::kIdMov, general(to), source);
  }

  void store_integer(DType dtype, const Memory& to, Gpr from) override {
    x86::Gp source = general(from);
    if (dtype == int32) source = source.r32();
    if (dtype == boolean) source = source.r8();
    as_.mov(address(to), source);
  }

  void load_address(Gpr to, const Memory& memory) override { as_.lea(general(to), address(memory)); }
  void set_integer(Gpr to, std::int64_t number) override { as_.mov(general(to), number); }

  void combine_integers(ir::Opcode opcode, Gpr to, Gpr other) override {
    using enum ir::Opcode;
    const asmjit::InstId instruction = opcode == add        ? Inst::kIdAdd
                                       : opcode == subtract ? Inst::kIdSub
                                       : opcode == multiply ? Inst::kIdImul
                                       : opcode == bit_and  ? Inst::kIdAnd
                                       : opcode == bit_xor  ? Inst::kIdXor
                                                            : Inst::kIdCmp;
    as_.emit(instruction, general(to), general(other));
    if (!ir::is_comparison(opcode)) return;
    constexpr asmjit::InstId kSet[] = {Inst::kIdSete, Inst::kIdSetne, Inst::kIdSetl, Inst::kIdSetle};
    as_.emit(kSet[static_cast<int>(opcode) - static_cast<int>(equal)], general(to).r8());
    as_.movzx(general(to).r32(), general(to).r8());
    as_.neg(general(to));
  }

  void jump(Label label) override { as_.jmp(asmjit::Label(label)); }
  void jump_unless(Gpr nonzero, Label label) override {
    as_.test(general(nonzero), general(nonzero));
    as_.jz(asmjit::Label(label));
  }
  void jump_if_less(Gpr a, Gpr b, Label label) override {
    as_.cmp(general(a), general(b));
    as_.jl(asmjit::Label(label));
  }

  void call(std::uintptr_t function, std::initializer_list<Argument> arguments) override {
    // An argument's register may be a window, so no address goes through one.
    const x86::Gpq* target = kCalleeArguments;
    for (const Argument& argument : arguments) {
      const Memory* memory = std::get_if<Memory>(&argument);
      memory ? as_.lea(*target++, address_from_base(memory->base, memory->offset))
             : as_.mov(*target++, std::get<std::int64_t>(argument));
    }
    clear_upper_halves();
    as_.mov(x86::rax, function);
    as_.call(x86::rax);
    open_windows(kPreservedWindows);
  }

 private:
  x86::Mem address(const Memory& memory, std::int64_t further = 0) const {
    const std::int64_t offset = memory.offset + further, window = offset / kWindowBytes;
    if (memory.base == Gpr::frame && window > 0 && window <= windows_)
      return x86::ptr(kWindows[window - 1], static_cast<std::int32_t>(offset % kWindowBytes - kHalfWindow));
    return address_from_base(memory.base, offset);
  }

  static x86::Mem address_from_base(Gpr base, std::int64_t offset) {
    const bool is_moved = base == Gpr::frame || base == Gpr::pool;
    return x86::ptr(general(base), static_cast<std::int32_t>(offset - (is_moved ? kHalfWindow : 0)));
  }

  asmjit::Operand operand(Format format, const Operand& x) const {
    return x.is_memory() ? asmjit::Operand(address(x.memory)) : asmjit::Operand(vector(format, x.reg));
  }

  void open_windows(int first) {
    for (int i = first; i < windows_; ++i) as_.lea(kWindows[i], x86::ptr(general(Gpr::frame), (i + 1) * kWindowBytes));
  }

  x86::Vec written(Format format, Register reg) {
    uses_upper_halves_ = uses_upper_halves_ || format.bytes() > kXmmBytes;
    return vector(format, reg);
  }

  // Code that was compiled without AVX is slow on many processors until this is done.
  void clear_upper_halves() {
    if (uses_upper_halves_) as_.vzeroupper();
  }

  x86::Vec in_register(Format format, const Operand& x) {
    if (x.is_memory()) load(format, scratch_, x.memory);
    return vector(format, x.is_memory() ? scratch_ : x.reg);
  }

  bool avx512_;
  Register scratch_;
  int windows_ = 0;
  bool uses_upper_halves_ = false;
};

}  // namespace

std::unique_ptr<Emitter> make_x86_emitter(bool avx512) { return std::make_unique<X86Emitter>(avx512); }

}  // namespace spool::detail::native
