// Runs of one-element nodes as register code.
//
// Each value has an eight-byte register in scratch. Such code is mostly one long chain of dependent steps, so each
// instruction also hands its result to the next in a machine register. Costly functions that do not depend on each
// other are gathered and run as one vector loop.
#include <array>
#include <cstring>
#include <map>
#include <spool/detail/pointwise/definitions.hpp>
#include <spool/detail/pointwise/scalar.hpp>

#include "pointwise/family.hpp"
#include "schedule/fusion.hpp"

namespace spool::detail {
namespace {

using Register = std::uint32_t;  // An offset in bytes.
constexpr Register kRegisterBytes = 8;
constexpr std::size_t kMinBatch = 4;

// The previous instruction's result. A double holds a float32 exactly.
using Carried = double;

struct Instruction;
using Handler = Carried (*)(const Instruction&, std::byte* registers, Carried previous);

struct Instruction {
  /// Null for a call of a Loop, whose index is then in operands[0].
  Handler handler;
  Register result;
  Register operands[3];
  /// The handler's place in kInlined, or past its end.
  std::uint32_t inlined = std::numeric_limits<std::uint32_t>::max();
};

template <class T>
T read(const std::byte* registers, Register offset) {
  T value;
  std::memcpy(&value, registers + offset, sizeof value);
  return value;
}

// `Chained` is the operand that the previous instruction computed, or -1.
template <class D, class T, int Chained>
inline Carried handle(const Instruction& instruction, std::byte* registers, Carried carried) {
  const auto operand = [&](int i) {
    return Scalar<T>(i == Chained ? static_cast<T>(carried) : read<T>(registers, instruction.operands[i]));
  };
  T result;
  if constexpr (D::info.arity == 1) {
    result = D::value(operand(0)).v;
  } else {
    result = D::value(operand(0), operand(1)).v;
  }
  std::memcpy(registers + instruction.result, &result, sizeof result);
  return result;
}

template <class D, class T>
constexpr std::array<Handler, 3> handlers_for() {
  if constexpr (D::info.arity == 1)
    return {handle<D, T, -1>, handle<D, T, 0>};
  else if constexpr (requires(Scalar<T> x) { D::value(x, x).v; })
    return {handle<D, T, -1>, handle<D, T, 0>, handle<D, T, 1>};
  else
    return {};
}

template <class T, class... Definitions>
Handler find_handler(int vector_index, int chained, List<Definitions...>) {
  static constexpr std::array<Handler, 3> kHandlers[] = {handlers_for<Definitions, T>()...};
  return kHandlers[vector_index][chained + 1];
}

// These cost less than a call would, so the loop has its own copy of each.
template <class... Definitions>
constexpr auto inlined_handlers() {
  return std::array{handle<Definitions, double, -1>..., handle<Definitions, double, 0>...,
                    handle<Definitions, double, 1>...,  handle<Definitions, float, -1>...,
                    handle<Definitions, float, 0>...,   handle<Definitions, float, 1>...};
}
constexpr auto kInlined = inlined_handlers<pointwise::Add, pointwise::Sub, pointwise::Mul, pointwise::ChainMul>();

// Compilers turn this chain of comparisons into a jump table.
template <std::size_t... I>
SPOOL_ALWAYS_INLINE inline bool run_inlined(const Instruction& instruction, std::byte* registers, Carried& carried,
                                            std::index_sequence<I...>) {
  const std::uint32_t code = instruction.inlined;
  return (... || (code == I && (carried = kInlined[I](instruction, registers, carried), true)));
}

struct LoopCall {
  Loop loop;
  Fault fault;
  std::size_t arity;
  Register operands[kMaxPointwiseInputs];
  /// For a batch: the registers that are first gathered into the result's own, `width` bytes each.
  std::vector<Register> gathered;
  std::size_t width;
};

struct Transfer {
  Register offset;
  std::size_t width;
};

// With sizes that the compiler can see, these copies are single moves.
void copy_element(void* to, const void* from, std::size_t width) {
  width == 8 ? std::memcpy(to, from, 8) : width == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, 1);
}

struct Code {
  std::vector<Transfer> loads, stores;
  std::vector<Instruction> instructions;
  std::vector<LoopCall> calls;

  Fault operator()(const Buffers& buffers) const {
    std::byte* registers = buffers.scratch;
    for (std::size_t i = 0; i < loads.size(); ++i)
      copy_element(registers + loads[i].offset, buffers.inputs[i], loads[i].width);
    Carried carried{};
    for (const Instruction& instruction : instructions) {
      if (run_inlined(instruction, registers, carried, std::make_index_sequence<kInlined.size()>())) continue;
      if (instruction.handler) {
        carried = instruction.handler(instruction, registers, carried);
      } else if (const LoopCall& call = calls[instruction.operands[0]];
                 !run(call, registers, registers + instruction.result)) {
        return call.fault;
      }
    }
    for (std::size_t j = 0; j < stores.size(); ++j)
      copy_element(buffers.outputs[j], registers + stores[j].offset, stores[j].width);
    return {};
  }

  SPOOL_NOINLINE static bool run(const LoopCall& call, std::byte* registers, std::byte* result) {
    const void* operands[kMaxPointwiseInputs] = {result};
    for (std::size_t i = 0; i < call.gathered.size(); ++i)
      copy_element(result + i * call.width, registers + call.gathered[i], call.width);
    for (std::size_t i = 0; i < call.arity; ++i) operands[i] = registers + call.operands[i];
    return call.loop(operands, result, std::max<std::int64_t>(std::ssize(call.gathered), 1), 0);
  }
};

class Assembler {
 public:
  Assembler(const Schedule& schedule, const Group& group) : schedule_(schedule), group_(group) {
    for (std::size_t n = 0; n < group.nodes.size(); ++n) positions_[group.nodes[n]->first_output] = n + 1;
    for (const Node* node : group.nodes) {
      if (!is_costly(*node)) continue;
      const auto source = positions_.find(node->inputs[0]);
      waiting_[{node->op, dtype(node->first_output)}].emplace(source == positions_.end() ? 0 : source->second, node);
    }
  }

  Step assemble() && {
    for (std::size_t n = 0; n < group_.nodes.size(); ++n) {
      const Node& node = *group_.nodes[n];
      if (!registers_.contains(node.first_output) && !(is_costly(node) && add_batch(node, n))) add(node);
    }
    for (const ValueId result : group_.results) {
      code_.stores.push_back({register_of(result), size_of(dtype(result))});
      step_.outputs.push_back(result);
    }
    step_.label = text("scalar code, {} operators", group_.nodes.size());
    step_.kernel = {std::move(code_), bytes_};
    return std::move(step_);
  }

 private:
  DType dtype(ValueId id) const { return schedule_.graph.type(id).dtype(); }

  static bool is_costly(const Node& node) {
    static const OpDef* const costly[] = {&builtin<"Sin">(),     &builtin<"Cos">(),      &builtin<"Exp">(),
                                          &builtin<"Log">(),     &builtin<"Tanh">(),     &builtin<"Erf">(),
                                          &builtin<"Sigmoid">(), &builtin<"GeluSlope">()};
    return std::find(std::begin(costly), std::end(costly), node.op) != std::end(costly);
  }

  Register claim(std::size_t bytes) {
    return std::exchange(bytes_, bytes_ + (bytes + kRegisterBytes - 1) / kRegisterBytes * kRegisterBytes);
  }

  Register register_of(ValueId id) {
    const auto [entry, added] = registers_.try_emplace(id);
    if (added) {
      entry->second = claim(kRegisterBytes);
      code_.loads.push_back({entry->second, size_of(dtype(id))});
      step_.inputs.push_back(schedule_.places[id]);
    }
    return entry->second;
  }

  LoopCall loop_call(const Node& node) const {
    Vars inputs;
    const Pointwise& pointwise = *node.op->pointwise;
    return {pointwise_loop(schedule_.call_of(node, inputs)), {pointwise.fault, 0, 0, node.origin.get()}};
  }

  void add_call(LoopCall call, Register result) {
    code_.instructions.push_back({nullptr, result, {static_cast<Register>(code_.calls.size())}});
    code_.calls.push_back(std::move(call));
    previous_.reset();
  }

  // Runs every node like this one whose input is among the first `done` nodes or comes from outside.
  bool add_batch(const Node& node, std::size_t done) {
    auto& waiting = waiting_[{node.op, dtype(node.first_output)}];
    std::vector<const Node*> ready;
    auto next = waiting.begin();
    while (next != waiting.end() && next->first <= done) {
      if (registers_.contains(next->second->first_output)) {
        next = waiting.erase(next);
      } else {
        ready.push_back(next++->second);
      }
    }
    if (ready.size() < kMinBatch) return false;
    LoopCall call = loop_call(node);
    call.width = size_of(dtype(node.first_output));
    for (const Node* member : ready) call.gathered.push_back(register_of(member->inputs[0]));
    const Register first = claim(ready.size() * call.width);
    for (std::size_t i = 0; i < ready.size(); ++i) registers_[ready[i]->first_output] = first + i * call.width;
    add_call(std::move(call), first);
    return true;
  }

  void add(const Node& node) {
    Instruction instruction{};
    int chained = -1;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      instruction.operands[i] = register_of(node.inputs[i]);
      if (node.inputs[i] == previous_ && i < 2) chained = static_cast<int>(i);
    }
    instruction.result = registers_[node.first_output] = claim(kRegisterBytes);
    const int index = node.op->pointwise->vector_index;
    const DType type = dtype(node.inputs.back());
    if (index >= 0 && is_float(type)) {
      instruction.handler =
          visit_float(type, [&]<class T>(T) { return find_handler<T>(index, chained, pointwise::VectorOperators()); });
    }
    if (instruction.handler) {
      instruction.inlined = std::find(kInlined.begin(), kInlined.end(), instruction.handler) - kInlined.begin();
      code_.instructions.push_back(instruction);
      previous_ = node.first_output;
      return;
    }
    LoopCall call = loop_call(node);
    call.arity = node.inputs.size();
    std::copy_n(instruction.operands, call.arity, call.operands);
    step_.may_fail = step_.may_fail || (call.fault && !is_float(type));
    add_call(std::move(call), instruction.result);
  }

  const Schedule& schedule_;
  const Group& group_;
  Step step_{.may_fail = false};
  Code code_;
  Register bytes_ = 0;
  std::optional<ValueId> previous_;
  std::unordered_map<ValueId, Register> registers_;
  /// Counting from 1.
  std::unordered_map<ValueId, std::size_t> positions_;
  /// Costly nodes, by the position of their input.
  std::map<std::pair<const OpDef*, DType>, std::multimap<std::size_t, const Node*>> waiting_;
};

}  // namespace

Step fuse_scalars(const Schedule& schedule, const Group& group) { return Assembler(schedule, group).assemble(); }

}  // namespace spool::detail
