// Each row is a reverse sweep that visits only the statements that its result depends on.
//
// Results may share a long history, as those along a recurrence do, and sweeping that for each would take quadratic
// time. So a statement that many rows have visited gets its own gradient stored, and later sweeps stop there.
#include "solvers/scalar_record.hpp"

#include <bit>
#include <queue>

#include "statements/real_access.hpp"

namespace spool::detail {
namespace {

constexpr std::uint32_t kWord = 64;

/// What all the sweeps of one Jacobian share.
struct StatementIndex {
  static constexpr std::uint8_t kManyVisits = 16;

  StatementIndex(const ScalarTape& tape, std::size_t unknowns)
      : statements(tape.statements()),
        partials(tape.partials()),
        unknowns(static_cast<std::uint32_t>(unknowns)),
        slots(tape.end().slots),
        states(slots) {
    word_starts.reserve(slots / kWord + 1);
    std::size_t next = 0;
    for (std::size_t slot = 0; slot < slots; ++slot) {
      if (slot % kWord == 0) word_starts.push_back(next);
      states[slot].first_partial = static_cast<std::uint8_t>(next - word_starts.back());
      next += slot == 0 ? 0 : statements[slot].partials();
    }
  }

  struct State {
    /// Counted from the first of its word of 64 statements.
    std::uint8_t first_partial;
    /// Counts up to kManyVisits, and is one more once the gradient is stored.
    std::uint8_t visits;
  };

  const Statement* statements;
  const double* partials;
  std::uint32_t unknowns;
  std::size_t slots;
  std::vector<State> states;
  std::vector<std::size_t> word_starts;
  std::unordered_map<std::uint32_t, std::vector<std::pair<std::uint32_t, double>>> gradients;
};

class RowSweep {
 public:
  /// Only the sweep that `stores` counts visits. It has another find the gradients to store.
  RowSweep(StatementIndex& index, bool stores)
      : index_(index),
        stores_(stores),
        cotangents_(index.slots),
        pending_(index.slots / kWord + 1),
        is_reached_(index.unknowns + 1) {}

  /// Calls `take(unknown's slot, derivative)` in ascending order.
  template <class Take>
  void run(std::uint32_t result, const Take& take) {
    sweep(result);
    std::ranges::sort(reached_);
    for (const std::uint32_t slot : reached_) {
      take(slot, std::exchange(cotangents_[slot], 0));
      is_reached_[slot] = 0;
    }
    reached_.clear();
  }

 private:
  // `current` holds the pending slots of the word that is being swept.
  SPOOL_ALWAYS_INLINE void add(std::uint32_t slot, double cotangent, std::uint32_t word, std::uint64_t& current) {
    const std::uint64_t bit = std::uint64_t{1} << slot % kWord;
    if (slot <= index_.unknowns) {
      if (slot == 0) return;
      if (std::exchange(is_reached_[slot], 1) == 0) reached_.push_back(slot);
    } else if (slot / kWord == word) {
      current |= bit;
    } else if (std::exchange(pending_[slot / kWord], pending_[slot / kWord] | bit) == 0) {
      words_.push(slot / kWord);
    }
    cotangents_[slot] += cotangent;
  }

  void sweep(std::uint32_t result) {
    std::uint64_t current = 0;
    add(result, 1, ~std::uint32_t{0}, current);
    while (!words_.empty()) {
      const std::uint32_t word = words_.top();
      words_.pop();
      const double* const partials = index_.partials + index_.word_starts[word];
      for (current = std::exchange(pending_[word], 0); current != 0;) {
        const auto bit = static_cast<std::uint32_t>(std::bit_width(current) - 1), slot = word * kWord + bit;
        current ^= std::uint64_t{1} << bit;
        const double g = std::exchange(cotangents_[slot], 0);
        const auto times = [g](double partial) { return g == 0 ? 0 : g * partial; };
        StatementIndex::State& state = index_.states[slot];
        if (state.visits >= StatementIndex::kManyVisits && has_gradient(slot)) [[unlikely]] {
          for (const auto& [unknown, slope] : index_.gradients[slot]) add(unknown, times(slope), word, current);
          continue;
        }
        state.visits += stores_ ? 1 : 0;
        const Statement statement = index_.statements[slot];
        if (!statement.has_partials()) {
          add(statement.first(), g, word, current);
          add(statement.second(), statement.subtracts() ? -g : g, word, current);
          continue;
        }
        add(statement.first(), times(partials[state.first_partial]), word, current);
        if (statement.has_two_partials())
          add(statement.second(), times(partials[state.first_partial + 1]), word, current);
      }
    }
  }

  SPOOL_NOINLINE bool has_gradient(std::uint32_t slot) {
    std::uint8_t& visits = index_.states[slot].visits;
    if (visits > StatementIndex::kManyVisits) return true;
    if (!stores_) return false;
    if (!helper_) helper_ = std::make_unique<RowSweep>(index_, false);
    auto& gradient = index_.gradients[slot];
    helper_->run(slot, [&](std::uint32_t unknown, double slope) { gradient.emplace_back(unknown, slope); });
    ++visits;
    return true;
  }

  StatementIndex& index_;
  bool stores_;
  Vector cotangents_;
  /// A bit for each statement that has a cotangent to pass on, and the words in which there are any.
  std::vector<std::uint64_t> pending_;
  std::priority_queue<std::uint32_t> words_;
  std::vector<std::uint32_t> reached_;
  std::vector<std::uint8_t> is_reached_;
  std::unique_ptr<RowSweep> helper_;
};

}  // namespace

std::unique_ptr<ScalarRecord> ScalarRecord::make(const ScalarFunction& f, const Vector& x) {
  if (context.top || context.checking != Checking::off) return nullptr;
  auto record = std::make_unique<ScalarRecord>();
  Recorder& recorder = record->recorder_;
  std::uint64_t key = recorder.watch_scalars(0, x.size());
  std::vector<Real> unknowns;
  unknowns.reserve(x.size());
  for (const double value : x) unknowns.push_back(RealAccess::make(value, key++));
  const std::vector<Real> results = f(unknowns);
  if (recorder.has_crossings()) return nullptr;
  for (const Real& result : results) {
    const std::uint64_t own = RealAccess::key(result);
    // The tape itself must judge a result that is a Var, or that another thread may have had a part in.
    if ((own & (kBoxed | kMarked)) != 0 || (own != 0 && recorder.scalars()->slot_of(own) == 0)) return nullptr;
    record->slots_.push_back(recorder.scalars()->slot_of(own));
    record->values_.push_back(RealAccess::number(result));
  }
  recorder.finish();
  record->point_ = x;
  return record;
}

void ScalarRecord::jacobian(Csr& pattern, Vector& entries) const {
  StatementIndex index(*recorder_.scalars(), point_.size());
  RowSweep sweep(index, true);
  pattern.rows = std::ssize(slots_);
  pattern.columns = std::ssize(point_);
  pattern.row_starts.assign(1, 0);
  pattern.column_indices.clear();
  entries.clear();
  for (const std::uint32_t result : slots_) {
    sweep.run(result, [&](std::uint32_t slot, double slope) {
      pattern.column_indices.push_back(slot - 1);
      entries.push_back(slope);
    });
    pattern.row_starts.push_back(std::ssize(entries));
  }
}

Vector ScalarRecord::gradient() const {
  NumberSweep sweep(recorder_);
  sweep.grow(recorder_.scalars_end().slots);
  sweep.set_to_one(slots_[0]);
  sweep.pull_back(recorder_.first_statement(), recorder_.scalars_end());
  Vector gradient(point_.size());
  for (std::size_t j = 0; j < gradient.size(); ++j) gradient[j] = RealAccess::number(sweep.at(j + 1));
  return gradient;
}

}  // namespace spool::detail
