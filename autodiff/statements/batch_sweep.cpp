// A sweep of many directions at once. Each slot names a row, with one number for each direction. Row 0 is all zeros,
// and is named by every slot that no direction has reached.
#include "batch/vmap.hpp"
#include "statements/sweep.hpp"

namespace spool::detail {
namespace {

// Rows are padded to blocks of this many numbers, which compilers turn into vector instructions.
constexpr std::size_t kBlock = 4;

// Sets `result`, which may be `a`, to a · p + b · q.
SPOOL_ALWAYS_INLINE inline void combine(double* result, const double* a, double p, const double* b, double q,
                                        std::size_t width) {
  if (!std::isfinite(p + q)) [[unlikely]] {
    for (std::size_t i = 0; i < width; ++i) result[i] = (a[i] == 0 ? 0 : a[i] * p) + (b[i] == 0 ? 0 : b[i] * q);
    return;
  }
  for (std::size_t i = 0; i < width; i += kBlock) {
    const double block[kBlock] = {a[i] * p + b[i] * q, a[i + 1] * p + b[i + 1] * q, a[i + 2] * p + b[i + 2] * q,
                                  a[i + 3] * p + b[i + 3] * q};
    result[i] = block[0];
    result[i + 1] = block[1];
    result[i + 2] = block[2];
    result[i + 3] = block[3];
  }
}

// The partial derivatives of a statement, with those that its form implies.
SPOOL_ALWAYS_INLINE inline std::pair<double, double> partials_of(const Statement& statement, const double* stored) {
  if (!statement.has_partials()) return {1, statement.subtracts() ? -1 : 1};
  return {stored[0], statement.has_two_partials() ? stored[1] : 0};
}

class BatchSweep final : public Sweep {
 public:
  BatchSweep(const Differentiator& owner, std::uint64_t vmap, std::size_t count)
      : Sweep(owner), vmap_(vmap), count_(count), width_((count + kBlock - 1) / kBlock * kBlock) {
    rows_.clear();
    std::fill_n(row(new_row()), width_, 0);
  }

  void grow(std::size_t slots) override { rows_.resize(slots); }

  void add(const Slots& slots, const Var& direction) override {
    const Var given = seen_by(vmap_, direction);
    const bool mapped = owner_of(given) == vmap_;
    const Tensor batch = [&] {
      const Scoped outside(context.top, nullptr);
      return numbers_of(mapped ? wrapper_of(given)->inner : given);
    }();
    const double* numbers = batch.data<double>().data();
    const std::size_t stride = mapped ? slots.count : 0;
    for (std::size_t i = 0; i < slots.count; ++i) {
      if (slots[i] == 0) continue;
      std::uint32_t& index = rows_[slots[i]];
      if (index == 0) std::fill_n(row(index = new_row()), width_, 0);
      double* target = row(index);
      for (std::size_t k = 0; k < count_; ++k) target[k] += numbers[k * stride + i];
    }
  }

  // A statement's row is not needed once its cotangents are passed on. Reusing it keeps the sweep in the cache.
  void pull_back(const Position& begin, const Position& end) override {
    const Statement* statements = tape_.statements();
    const double* stored = tape_.partials() + end.partials;
    for (std::size_t slot = end.slots; slot-- > begin.slots;) {
      const Statement statement = statements[slot];
      stored -= statement.partials();
      const std::uint32_t source = rows_[slot];
      if (source == 0) continue;
      const auto [p, q] = partials_of(statement, stored);
      if (statement.second() != 0) accumulate(statement.second(), source, q);
      if (statement.first() != 0 && p == 1 && rows_[statement.first()] == 0) {
        rows_[statement.first()] = source;
        continue;
      }
      if (statement.first() != 0) accumulate(statement.first(), source, p);
      free_rows_.push_back(source);
    }
  }

  // Rows do not change once they are computed, so slots can share them.
  void push_forward(const Position& begin, const Position& end) override {
    const Statement* statements = tape_.statements();
    const double* stored = tape_.partials() + begin.partials;
    for (std::size_t slot = begin.slots; slot < end.slots; ++slot) {
      const Statement statement = statements[slot];
      const auto [p, q] = partials_of(statement, stored);
      stored += statement.partials();
      const std::uint32_t a = rows_[statement.first()], b = rows_[statement.second()];
      if (b == 0 && (a == 0 || p == 1)) {
        rows_[slot] = a;
      } else if (a == 0 && q == 1) {
        rows_[slot] = b;
      } else {
        double* result = row(rows_[slot] = new_row());
        combine(result, row(a), p, row(b), q, width_);
      }
    }
  }

 private:
  Var gather(const Slots& slots, const Shape& shape) const override {
    Shape batched = shape;
    batched.insert(batched.begin(), static_cast<std::int64_t>(count_));
    Tensor batch = allocate(float64, batched);
    double* numbers = elements<double>(batch);
    for (std::size_t i = 0; i < slots.count; ++i) {
      const double* source = numbers_.data() + rows_[slots[i]] * width_;
      for (std::size_t k = 0; k < count_; ++k) numbers[k * slots.count + i] = source[k];
    }
    if (std::all_of(numbers, numbers + count_ * slots.count, [](double number) { return number == 0; })) return {};
    return as_example(vmap_, marked(std::move(batch)));
  }

  double* row(std::uint32_t index) { return numbers_.data() + index * width_; }

  // Its numbers are not set, and the other rows may move.
  SPOOL_ALWAYS_INLINE std::uint32_t new_row() {
    if (!free_rows_.empty()) {
      const std::uint32_t index = free_rows_.back();
      free_rows_.pop_back();
      return index;
    }
    if ((used_rows_ + 1) * width_ > numbers_.size()) numbers_.resize((used_rows_ + used_rows_ / 4 + 16) * width_);
    return static_cast<std::uint32_t>(used_rows_++);
  }

  SPOOL_ALWAYS_INLINE void accumulate(std::uint32_t slot, std::uint32_t source, double partial) {
    const std::uint32_t so_far = rows_[slot], target = so_far != 0 ? so_far : new_row();
    rows_[slot] = target;
    combine(row(target), row(so_far), 1, row(source), partial, width_);
  }

  std::uint64_t vmap_;
  std::size_t count_;
  std::size_t width_;
  std::size_t used_rows_ = 0;
  /// By slot.
  SpareArray<std::uint32_t> rows_;
  SpareArray<double> numbers_;
  SmallVector<std::uint32_t, 64> free_rows_;
};

}  // namespace

std::unique_ptr<Sweep> make_batch_sweep(const Differentiator& owner, std::span<const Var> seeds) {
  const Interpreter* vmap = context.top;
  if (!owner.is_outermost() || !vmap || vmap->below() || !is_vmap(*vmap)) return nullptr;
  std::int64_t count = 0;
  for (const Var& given : seeds) {
    if (!given.defined()) continue;
    const Var seed = seen_by(vmap->id(), given);
    if (!vmap->owns(seed)) return nullptr;
    count = dims(wrapper_of(seed)->inner)[0];
  }
  return count > 0 ? std::make_unique<BatchSweep>(owner, vmap->id(), count) : nullptr;
}

}  // namespace spool::detail
