#include "statements/scalar_tape.hpp"

#include <spool/real.hpp>

#include "runtime/text.hpp"
#include "statements/spare.hpp"

namespace spool::detail {

namespace {
constinit thread_local ScalarTape* open_tape = nullptr;
}  // namespace

template <class T>
void ScalarTape::Array<T>::grow(std::size_t used, std::size_t needed) {
  const std::size_t grown = std::max({2 * capacity, needed, 16384 / sizeof(T)});
  auto* moved = static_cast<T*>(allocate_array(grown * sizeof(T), "a tape"));
  if (data) std::copy_n(data.get(), used, moved);
  data.reset(moved);
  capacity = grown;
}

ScalarTape::ScalarTape() {
  if (Memory* memory = spare<Memory>()) memory_.swap(*memory);
}

ScalarTape::~ScalarTape() {
  if (is_recording_.load(std::memory_order_relaxed)) keys_.release(end_.slots);
  Memory* memory = spare<Memory>();
  if (!memory || memory->statements.capacity > memory_.statements.capacity) return;
  memory_.swap(*memory);
}

void ScalarTape::reopen(std::size_t slots) {
  constexpr std::size_t kMaxSlots = Statement::kMaxSlots;
  // Room for the partials of this many statements, so that the cursor is not reopened for every few.
  constexpr std::size_t kMinRoom = 256;
  close();
  if (end_.slots + slots > kMaxSlots) fail("a tape holds at most {} operations on Reals", kMaxSlots);
  memory_.statements.reserve(end_.slots, end_.slots + slots);
  memory_.statements.data[0] = Statement(Form::sum, 0, 0);
  memory_.partials.reserve(end_.partials, end_.partials + 2 * kMinRoom);
  const std::size_t room = (memory_.partials.capacity - end_.partials) / 2;
  // A FiniteCheck has to see each operation, so then there is never room to write one inline.
  const std::size_t limit =
      context.checking == Checking::off ? std::min({memory_.statements.capacity, end_.slots + room, kMaxSlots}) : 0;
  cursor() = {
      memory_.statements.data.get(), memory_.partials.data.get() + end_.partials, first_key(), end_.slots, limit, 0};
  set_nonlinear_limit();
  open_tape = this;
}

Nonlinear& ScalarTape::add_nonlinear() {
  if (end_.nonlinears == memory_.nonlinears.capacity) [[unlikely]]
    memory_.nonlinears.reserve(end_.nonlinears, end_.nonlinears + 1);
  return memory_.nonlinears.data[end_.nonlinears++];
}

void ScalarTape::close() {
  if (open_tape) open_tape->end_ = open_tape->end();
  open_tape = nullptr;
  cursor() = {};
}

void ScalarTape::add_member(Differentiator* member) {
  members_.push_back(member);
  if (is_open()) set_nonlinear_limit();
}

void ScalarTape::remove_member(const Differentiator* member) noexcept {
  members_.erase(std::find(members_.begin(), members_.end(), member));
  if (!members_.empty()) {
    if (is_open()) set_nonlinear_limit();
    return;
  }
  if (is_open()) close();
  // If the tape has outlived its thread, its length ended with that thread's cursor, so none of its keys can be reused.
  keys_.release(thread_ == context.thread ? end_.slots : KeyRange::kMaxCount);
  is_recording_.store(false, std::memory_order_release);
}

void ScalarTape::add_mark(const ThreadMark& mark) {
  if (mark.latest() == 0) return;
  close();
  keys_.add_mark(mark);
}

void note_nonlinear(int definition, std::uint64_t first, std::uint64_t second, double a, double b, double result) {
  const auto narrow = [](std::uint64_t number) { return static_cast<std::uint32_t>(number); };
  open_tape->add_nonlinear() = {
      narrow(cursor().slots), narrow(definition), {narrow(first), narrow(second)}, {a, b}, result};
}

}  // namespace spool::detail
