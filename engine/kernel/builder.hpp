// Builds a Function, and simplifies it on the way.
//
// Each new instruction is folded if its operands are constants, replaced if an exact identity applies, and merged with
// an equal one that is in scope. A load of an element whose contents are known gives that value. So once its loops are
// unrolled, code on small local arrays turns into scalars, and finish() drops the arrays.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "kernel/value.hpp"
#include "runtime/function_ref.hpp"
#include "runtime/hash_index.hpp"

namespace spool::detail::ir {

/// What a kernel can count on where it runs.
struct Target {
  /// Whether float32 operators total and factorise in float64, as the CPU's own kernels do.
  bool widens = false;
  /// Whether it runs in this process, where it can call spool's functions as well as the C library's.
  bool in_process = false;
};

/// What the builder may do with a constant zero in plain arithmetic. In the chain rule's operations it is structural.
enum class Zeros : std::uint8_t {
  /// Only what IEEE arithmetic allows.
  exact,
  /// The sign of a zero does not matter, so x + 0 is x.
  without_sign,
  /// In addition, x · 0 is 0 even if x is not finite.
  structural,
};

class Builder {
 public:
  using Body = FunctionRef<void()>;
  using LoopBody = FunctionRef<void(const Value& counter)>;

  explicit Builder(const Target& target) : target_(target) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Target& target() const { return target_; }
  /// Lets loops with constant bounds be unrolled, until they have made so many iterations in all.
  void allow_unrolling(std::int64_t iterations) { unroll_budget_ = iterations; }
  void set_zeros(Zeros zeros) { zeros_ = zeros; }
  Zeros zeros() const { return zeros_; }
  /// Whether a float is zero unless something that it was computed from is not finite, as x · 0 is.
  bool is_structural_zero(const Value& value) const { return structural_zeros_[value.id()]; }

  // Buffers.
  Array input(std::size_t position, DType dtype);
  Array output(std::size_t position, DType dtype);
  Array local(const char* name, Type type, std::int64_t size);
  Array constants(DType dtype, std::int64_t size, std::shared_ptr<const void> data);
  /// A local of one element, with its first value.
  Reference variable(const char* name, Type type, const Value& initial);
  /// Promises that nothing more is stored in a local, so that what is known of it also holds inside later loops.
  void freeze(const Array& array) { memory_[array.buffer()].frozen = true; }

  // Values.
  /// A literal as a constant of this type. Any other value must have the type already.
  Value typed(Type type, const Value& value);
  Value index(std::int64_t number) { return constant(kIndex, number); }
  /// The type in which to total elements of `dtype`, and a value in that type.
  DType wide(DType dtype) const { return target_.widens && dtype == float32 ? float64 : dtype; }
  Value widen(const Value& x) const { return cast(x, wide(x.type().dtype)); }

  // Control flow. A body is called once for each copy of it that the code needs, which may be never.
  void loop(const char* name, const Value& count, LoopBody body) { loop(name, 0, count, body); }
  void loop(const char* name, const Value& begin, const Value& end, LoopBody body);
  /// For iterations that are independent. On a GPU each gets a thread.
  void parallel_loop(const char* name, std::int64_t count, LoopBody body);
  /// The same, but it is never unrolled.
  void parallel_loop(const char* name, const Value& begin, const Value& end, LoopBody body);
  /// For a loop whose length says nothing of the kernel's size, such as a scan. It is never unrolled.
  void rolled_loop(const char* name, std::int64_t count, LoopBody body);
  void while_loop(FunctionRef<Value()> condition, Body body);
  void when(const Value& condition, Body body, Body otherwise = {});
  /// As when(), for a slow path. Its loops are not unrolled, and it does not count toward the kernel's cost.
  void rarely(const Value& condition, Body body);

  /// Ends the kernel if the condition holds. `pattern` and the two integers make the Fault. Returns false if the
  /// condition is known to hold.
  bool fail_if(const Value& condition, Status status, const char* pattern, const Value& first = 0,
               const Value& second = 0);
  /// The same, with text that need not be a literal.
  void fail_with_message(const Value& condition, Status status, std::string_view message);
  /// The node that later failures name.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }

  /// Calls `callee` on arrays that are listed by position.
  void call(std::shared_ptr<const Function> callee, std::span<const Array> inputs, std::span<const Array> outputs);

  // What only printing reads. Each keeps the name that it was given first.
  void note(std::string words);
  void annotate(const Value& value, const char* name, const char* source);
  void name(const Array& array, const char* name);

  /// Removes dead code, and verifies the rest.
  Function finish(std::string name, std::string summary = {}) &&;

  // For Value and Reference.
  const Instruction& operator[](Id id) const { return function_[id]; }
  Buffer& buffer(BufferId id) { return function_.buffers[id]; }
  Value constant(Type type, std::int64_t bits);
  /// Adds an instruction that has no effect, unless an earlier or simpler one serves.
  Value add(const Instruction& instruction);
  Value load(const Address& address);
  void store(const Address& address, const Value& value);

 private:
  using RegionId = std::uint32_t;

  /// What an element holds, as of some point in `region`, and the store that put it there, if any.
  struct Contents {
    Id value;
    RegionId region;
    Id store;
  };

  struct Memory {
    /// By an address's index, stride and offset. Those with no index come last.
    std::map<std::tuple<Id, std::int64_t, std::int64_t>, Contents> known;
    /// The last instruction that really read the buffer.
    Id last_read = 0;
    bool frozen = false;
  };

  Array add_buffer(Buffer buffer);
  Id append(const Instruction& instruction);
  bool gives_structural_zero(const Instruction& instruction) const;
  Value merged(const Instruction& instruction);
  std::optional<std::int64_t> known_integer(const Value& value) const;
  void counted_loop(const char* name, const Value& begin, const Value& end, LoopKind kind, bool may_unroll,
                    LoopBody body);
  void branch(const Value& condition, bool rare, Body body, Body otherwise);
  void within_region(bool repeats, Body body);

  Target target_;
  std::int64_t unroll_budget_ = 0;
  Zeros zeros_ = Zeros::exact;
  Function function_;
  std::shared_ptr<const Origin> origin_;

  /// Regions are numbered as they open, so an open one is inside each open one that has a lower number.
  std::vector<bool> is_open_ = {true};
  RegionId region_ = 0, innermost_loop_ = 0;
  /// By instruction.
  std::vector<RegionId> regions_;
  std::vector<bool> structural_zeros_;
  /// The last instruction for each distinct expression, and an index of those.
  std::vector<Id> latest_;
  HashIndex expressions_;

  /// By buffer.
  std::vector<Memory> memory_;
  /// Stores that were overwritten before anything could read them.
  std::vector<Id> overwritten_;
  Id last_break_ = 0;
};

}  // namespace spool::detail::ir
