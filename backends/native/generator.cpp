// The order of the work, and the code for memory and for control flow. operations.cpp has the arithmetic.
#include "native/generator.hpp"

#include <algorithm>
#include <utility>

#include "native/loop_forms.hpp"
#include "native/operations.hpp"
#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::native {
namespace {

using ir::Id;
using ir::Opcode;

// A loop's state may take all the registers but these.
constexpr int kMinFreeRegisters = 8;
// Shorter code than this stays in the processor's cache of decoded instructions.
constexpr Id kMinLongFunction = 1000;

Format choose_lanes(const ir::Function& function, std::int64_t min_iterations, const Traits& traits) {
  // The emitters have nothing narrower than these, and all else that they need.
  const int min_bytes = std::min(traits.vector_bytes, 32);
  const std::optional<DType> type = min_iterations > 1 ? vector_type(function) : std::nullopt;
  for (int bytes = traits.vector_bytes; type && bytes >= min_bytes; bytes /= 2) {
    const int lanes = bytes / static_cast<int>(size_of(*type));
    if (lanes <= min_iterations) return {*type, lanes};
  }
  return {float64};
}

class Generator {
 public:
  Generator(const ir::Function& function, Format lanes, Emitter& emitter)
      : function_(function),
        lanes_(lanes),
        emitter_(emitter),
        scopes_(function),
        lifetimes_(function, scopes_),
        allocator_(function, lifetimes_, emitter, lanes),
        addresses_(function, allocator_, emitter),
        operations_(function, lifetimes_, allocator_, addresses_, emitter),
        exit_(emitter.new_label()) {}

  Generated run(std::size_t offset) && {
    for (Id id = 0; id < function_.size();) {
      if (const std::optional<ir::Batch> batch = ir::batch_at(function_, id, lanes_.lanes)) {
        operations_.generate_batch(id, *batch);
        id += static_cast<Id>(batch->results.size());
        continue;
      }
      allocator_.begin(id);
      generate(id++);
      allocator_.end();
    }
    emitter_.set_integer(Gpr::first, 0);
    emitter_.bind(exit_);
    emitter_.leave();
    if (allocator_.frame_bytes() > std::numeric_limits<std::int32_t>::max())
      fail("a scalar kernel needs more than 2 GiB for its values");
    return {offset, allocator_.frame_bytes(), std::move(allocator_).take_pool()};
  }

 private:
  /// A region that is open. `body` is only for loops.
  struct Region {
    Label body, after;
  };

  void generate(Id id) {
    const ir::Instruction& instruction = function_[id];
    switch (instruction.opcode) {
      case Opcode::constant:
      case Opcode::note: return;
      case Opcode::load: return load(id);
      case Opcode::store: return store(instruction);
      case Opcode::check: return check(instruction);
      case Opcode::for_:
      case Opcode::while_: return open_loop(id);
      case Opcode::break_unless: return jump_unless(instruction.operands[0], regions_.back().after);
      case Opcode::if_: return open_branch(instruction);
      case Opcode::else_: return open_other_branch();
      case Opcode::end: return close_region(scopes_.parent(id));
      case Opcode::call: fail("kernel IR: native code makes no calls of other kernels");
      default:
        if (!lifetimes_.is_fused(id)) operations_.generate(id);
    }
  }

  // The register that holds an element throughout the current loop, or kNoRegister.
  Register state_register(const ir::Address& address) const {
    const auto is_same = [&](const ir::Address& x) { return x.buffer == address.buffer && x.offset == address.offset; };
    const auto found = std::ranges::find_if(state_, is_same);
    return found == state_.end() ? kNoRegister : first_state_register_ + static_cast<Register>(found - state_.begin());
  }

  // The integer type that is as wide as one lane of a mask.
  DType mask_lane() const { return lanes_.is_single() ? int32 : int64; }

  void load(Id id) {
    const ir::Address& address = function_[id].address;
    const DType dtype = function_[id].type.dtype;
    const Format format = allocator_.format(id);
    if (const Register reg = state_register(address); reg != kNoRegister)
      return emitter_.move(format, allocator_.define(id), reg);
    const Memory from = addresses_.locate(address);
    const std::int64_t step = addresses_.step(address);
    if (dtype == boolean) return load_mask(allocator_.define_in_memory(id), from, step);
    if (!is_float(dtype)) {
      emitter_.load_integer(dtype, Gpr::first, from);
      return emitter_.store_integer(int64, allocator_.define_in_memory(id), Gpr::first);
    }
    // Until a local changes, whatever uses the value can read it where it is.
    if (from.base == Gpr::frame && !scopes_.is_written_between(address.buffer, id, lifetimes_.last_use(id)))
      return allocator_.define_at(id, from);
    const Register to = allocator_.define(id);
    format.lanes == 1 || step == format.width() ? emitter_.load(format, to, from)
                                                : emitter_.gather(format, to, from, step);
  }

  void load_mask(const Memory& to, const Memory& from, std::int64_t step) {
    emitter_.set_integer(Gpr::second, 0);
    for (std::int64_t lane = 0; lane < lanes_.lanes; ++lane) {
      emitter_.load_integer(boolean, Gpr::first, {from.base, from.offset + lane * step});
      emitter_.combine_integers(Opcode::not_equal, Gpr::first, Gpr::second);
      emitter_.store_integer(mask_lane(), {to.base, to.offset + lane * lanes_.width()}, Gpr::first);
    }
  }

  void store(const ir::Instruction& instruction) {
    const Id value = instruction.operands[0];
    const DType dtype = instruction.type.dtype;
    const Format format = allocator_.format(value);
    if (const Register reg = state_register(instruction.address); reg != kNoRegister)
      return emitter_.move(format, reg, allocator_.in_register(value));
    const Memory to = addresses_.locate(instruction.address);
    const std::int64_t step = addresses_.step(instruction.address);
    if (dtype == boolean) return store_mask(to, step, allocator_.in_memory(value));
    if (!is_float(dtype)) {
      operations_.load_integer(Gpr::first, value);
      return emitter_.store_integer(dtype, to, Gpr::first);
    }
    const Register from = allocator_.in_register(value);
    format.lanes == 1 || step == format.width() ? emitter_.store(format, to, from)
                                                : emitter_.scatter(format, to, step, from);
  }

  void store_mask(const Memory& to, std::int64_t step, const Memory& from) {
    emitter_.set_integer(Gpr::second, 1);
    for (std::int64_t lane = 0; lane < lanes_.lanes; ++lane) {
      emitter_.load_integer(mask_lane(), Gpr::first, {from.base, from.offset + lane * lanes_.width()});
      emitter_.combine_integers(Opcode::bit_and, Gpr::first, Gpr::second);
      emitter_.store_integer(boolean, {to.base, to.offset + lane * step}, Gpr::first);
    }
  }

  void jump_unless(Id condition, Label label) {
    if (lanes_.lanes == 1 && allocator_.operand(condition).is_memory()) {
      operations_.load_integer(Gpr::first, condition);
    } else {
      emitter_.mask_to_integer(allocator_.format(condition), Gpr::first, allocator_.in_register(condition));
    }
    emitter_.jump_unless(Gpr::first, label);
  }

  // The code that is skipped must not move a value, so the numbers go to memory first.
  void check(const ir::Instruction& instruction) {
    const auto [condition, first, second] = instruction.operands;
    for (const Id number : {first, second}) allocator_.in_memory(number);
    const Label passed = emitter_.new_label();
    jump_unless(condition, passed);
    for (const int i : {0, 1}) {
      operations_.load_integer(Gpr::first, i == 0 ? first : second);
      emitter_.store_integer(int64, {Gpr::frame, i * std::int64_t{sizeof(std::int64_t)}}, Gpr::first);
    }
    emitter_.set_integer(Gpr::first, instruction.immediate + 1);
    emitter_.jump(exit_);
    emitter_.bind(passed);
  }

  void join_at(Label label) {
    allocator_.forget_registers();
    addresses_.forget_pointers();
    emitter_.bind(label);
  }

  void open_branch(const ir::Instruction& branch) {
    allocator_.spill_all();
    regions_.push_back({.after = emitter_.new_label()});
    jump_unless(branch.operands[0], regions_.back().after);
  }

  void open_other_branch() {
    const Label other = std::exchange(regions_.back().after, emitter_.new_label());
    emitter_.jump(regions_.back().after);
    join_at(other);
  }

  void open_loop(Id id) {
    const ir::Instruction& loop = function_[id];
    const Region region = regions_.emplace_back(Region{emitter_.new_label(), emitter_.new_label()});
    allocator_.spill_all();
    if (loop.opcode == Opcode::for_) {
      operations_.load_integer(Gpr::first, loop.operands[0]);
      emitter_.store_integer(int64, allocator_.define_in_memory(id), Gpr::first);
    }
    allocator_.forget_registers();
    state_ = loop_state(function_, scopes_, id);
    if (std::ssize(state_) > emitter_.traits().registers - kMinFreeRegisters) state_.clear();
    first_state_register_ = allocator_.reserve(static_cast<int>(state_.size()));
    for (const ir::Address& element : state_)
      emitter_.load(format_of(element), state_register(element), addresses_.locate(element));
    if (loop.opcode == Opcode::for_) {
      operations_.load_integer(Gpr::second, loop.operands[1]);
      emitter_.jump_if_less(Gpr::first, Gpr::second, region.body);
      emitter_.jump(region.after);
    }
    join_at(region.body);
  }

  Format format_of(const ir::Address& element) const { return {function_.buffers[element.buffer].type.dtype}; }

  void close_region(Id opener) {
    const Region region = regions_.back();
    regions_.pop_back();
    const Opcode opcode = function_[opener].opcode;
    if (opcode == Opcode::while_) emitter_.jump(region.body);
    if (opcode == Opcode::for_) repeat(opener, region);
    join_at(region.after);
    if (!is_loop(opcode)) return;
    for (const ir::Address& element : state_)
      emitter_.store(format_of(element), addresses_.locate(element), state_register(element));
    state_.clear();
    allocator_.reserve(0);
  }

  void repeat(Id loop, const Region& region) {
    const Memory counter = allocator_.in_memory(loop);
    emitter_.load_integer(int64, Gpr::first, counter);
    emitter_.set_integer(Gpr::second, lanes_.lanes);
    emitter_.combine_integers(Opcode::add, Gpr::first, Gpr::second);
    emitter_.store_integer(int64, counter, Gpr::first);
    operations_.load_integer(Gpr::second, function_[loop].operands[1]);
    if (lanes_.lanes == 1) return emitter_.jump_if_less(Gpr::first, Gpr::second, region.body);

    // A last vector that would pass the end moves back, and computes some iterations again.
    const Label more = emitter_.new_label();
    emitter_.jump_if_less(Gpr::first, Gpr::second, more);
    emitter_.jump(region.after);
    emitter_.bind(more);
    emitter_.set_integer(Gpr::first_pointer, lanes_.lanes);
    emitter_.combine_integers(Opcode::subtract, Gpr::second, Gpr::first_pointer);
    emitter_.jump_if_less(Gpr::first, Gpr::second, region.body);
    emitter_.store_integer(int64, counter, Gpr::second);
    emitter_.jump(region.body);
  }

  const ir::Function& function_;
  Format lanes_;
  Emitter& emitter_;
  ir::Scopes scopes_;
  Lifetimes lifetimes_;
  Allocator allocator_;
  Addresses addresses_;
  Operations operations_;
  Label exit_;
  std::vector<Region> regions_;
  /// The elements that the current loop keeps in registers, from `first_state_register_` on.
  std::vector<ir::Address> state_;
  Register first_state_register_ = 0;
};

}  // namespace

Generated generate(const ir::Function& function, std::int64_t min_iterations, Emitter& emitter) {
  const Format lanes = choose_lanes(function, min_iterations, emitter.traits());
  const std::size_t offset = emitter.enter(lanes.lanes == 1 && function.size() >= kMinLongFunction);
  return Generator(function, lanes, emitter).run(offset);
}

}  // namespace spool::detail::native
