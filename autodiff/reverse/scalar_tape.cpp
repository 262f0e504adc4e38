#include "reverse/scalar_tape.hpp"

#include "reverse/spare.hpp"
#include "runtime/text.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {

constinit thread_local Cursor cursor = {};

namespace {
constexpr std::uint64_t kSlotMask = (std::uint64_t{1} << kSlotBits) - 1;
constinit thread_local ScalarTape* open_tape = nullptr;
}  // namespace

ScalarTape::ScalarTape() {
  if (Memory* memory = spare<Memory>()) std::swap(memory_, *memory);
}

ScalarTape::~ScalarTape() {
  if (is_open()) close();
  keys_.release(end_.slots);
  Memory* memory = spare<Memory>();
  if (!memory || memory->capacity > memory_.capacity) return;
  memory_.crossings.clear();
  memory_.packed.clear();
  std::swap(memory_, *memory);
}

void ScalarTape::open(std::size_t slots) {
  close();
  if (end_.slots + slots > kSlotMask) fail("a tape holds at most {} operations on Reals", kSlotMask);
  if (end_.words + kMaxStatementLength > memory_.capacity) {
    const std::size_t capacity = std::max<std::size_t>(2 * memory_.capacity, 4096);
    auto* words = static_cast<Word*>(allocate_array(capacity * sizeof(Word), "a tape"));
    std::copy_n(memory_.words.get(), end_.words, words);
    memory_.words.reset(words);
    memory_.capacity = capacity;
  }
  // A statement takes at least one word, so the same limit keeps the slots in range.
  const std::size_t room =
      std::min<std::size_t>(memory_.capacity - end_.words - kMaxStatementLength, kSlotMask - end_.slots - slots);
  Word* next = memory_.words.get() + end_.words;
  cursor = {next, next + room + 1, keys_.first() | (mark().latest() != 0 ? kMarked : 0), end_.slots};
  open_tape = this;
}

void ScalarTape::add_mark(const ThreadMark& mark) {
  if (mark.latest() == 0) return;
  close();
  keys_.add_mark(mark);
}

void ScalarTape::close() {
  if (open_tape) open_tape->end_ = open_tape->end();
  open_tape = nullptr;
  cursor = {};
}

std::uint64_t ScalarTape::add_unpacking(Crossing crossing) {
  const auto count = static_cast<std::size_t>(product(crossing.shape));
  open(count);
  crossing.before = end();
  memory_.crossings.push_back(std::move(crossing));
  return cursor.first_key + std::exchange(cursor.slots, cursor.slots + count);
}

void ScalarTape::add_packing(Crossing crossing, std::span<const std::uint32_t> slots) {
  crossing.before = end();
  crossing.first = memory_.packed.size();
  memory_.packed.insert(memory_.packed.end(), slots.begin(), slots.end());
  memory_.crossings.push_back(std::move(crossing));
}

void ScalarTape::begin_walk() {
  close();
  walked_ = end_;
  memory_.cotangents.assign(end_.slots, 0);
}

void ScalarTape::pull_back_to(const Crossing& crossing) {
  double* cotangents = memory_.cotangents.data();
  const double* result = cotangents + walked_.slots;
  const Word* word = memory_.words.get() + walked_.words;
  for (const Word* stop = memory_.words.get() + crossing.before.words; word != stop;) {
    const std::uint64_t inputs = (--word)->inputs;
    const double g = *--result;
    double& first = cotangents[inputs & kSlotMask];
    double& second = cotangents[inputs >> kSlotBits & kSlotMask];
    const auto form = static_cast<Form>(inputs >> 2 * kSlotBits);
    if (form == Form::two_partials) {
      word -= 2;
      if (g == 0) continue;
      first += g * word[0].partial;
      second += g * word[1].partial;
    } else if (form == Form::one_partial) {
      word -= 1;
      if (g != 0) first += g * word->partial;
    } else {
      first += g;
      second += form == Form::sum ? g : -g;
    }
  }
  walked_ = crossing.before;
}

void ScalarTape::add_cotangent(const Crossing& crossing, const Var& cotangent) {
  const Tensor given = cotangent.value();
  const Tensor numbers = given.dtype() == float64 ? given : given.cast(float64);
  const std::uint32_t* slot = memory_.packed.data() + crossing.first;
  for (const double g : numbers.data<double>()) memory_.cotangents[*slot++] += g;
}

Var ScalarTape::cotangent_of(const Crossing& crossing) const {
  const auto numbers = std::span(memory_.cotangents).subspan(crossing.before.slots, product(crossing.shape));
  if (std::all_of(numbers.begin(), numbers.end(), [](double g) { return g == 0; })) return {};
  Tensor result = allocate(float64, crossing.shape);
  std::copy(numbers.begin(), numbers.end(), elements<double>(result));
  return crossing.dtype == float64 ? result : result.cast(crossing.dtype);
}

}  // namespace spool::detail
