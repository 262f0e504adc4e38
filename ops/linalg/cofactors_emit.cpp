// Cofactor in the kernel IR, by the method that cofactors.cpp describes.
#include "linalg/elimination.hpp"
#include "linalg/factorisations_emit.hpp"

namespace spool::detail {
namespace {

class CofactorEmitter {
 public:
  CofactorEmitter(const Emission& call, const ir::Value& item)
      : code_(call.code),
        n_(call.shape().back()),
        order_(std::ssize(call.inputs) - 1),
        a_(EmittedMatrix::local(call, "work", n_, n_)),
        result_(EmittedMatrix::local(call, "cofactors", n_, n_)),
        minor_(EmittedMatrix::local(call, "minor", order_, order_)),
        pivots_(code_.local("pivots", int32, n_)) {
    a_.read(call.input(0, "a"), item);
    for (std::size_t d = 1; d < call.size(); ++d)
      directions_.emplace_back(EmittedMatrix::local(call, "moved", n_, n_)).read(call.input(d, "direction"), item);
    const ir::Value finite = a_.is_finite();
    fill(result_.first, n_ * n_,
         where(finite, code_.typed(a_.first.dtype(), 0), std::numeric_limits<double>::quiet_NaN()));
    code_.when(finite && order_ < n_, [&] {
      std::vector<ir::Value> rows;
      add_terms(rows, eliminate_fully());
      undo_elimination();
    });
    result_.write(call.output(0, "y"), item);
  }

 private:
  // Leaves the pivots on the diagonal, and each step's multipliers below and beside its pivot. The directions go
  // through the same steps. Gives the sign of the swaps.
  ir::Value eliminate_fully() const {
    const ir::Reference sign = code_.variable("sign", a_.first.dtype(), 1);
    code_.loop("k", n_, [&](const ir::Value& k) {
      const ir::Value best = largest_beyond(k), row = named("row", best / n_), column = named("column", best % n_);
      pivots_[k] = cast(best, int32);
      sign = where((row != k) != (column != k), -sign, sign);
      a_.swap_rows(k, row, k);
      a_.swap_columns(k, column, k);
      const ir::Value pivot = named("pivot", a_(k, k));
      code_.when(pivot != 0, [&] {
        code_.loop("i", k + 1, n_, [&](const ir::Value& i) {
          a_(i, k) /= pivot;
          a_.subtract_row(i, a_(i, k), k, k + 1);
        });
        code_.loop("j", k + 1, n_, [&](const ir::Value& j) { a_(k, j) /= pivot; });
      });
      for (const EmittedMatrix& direction : directions_) {
        direction.swap_rows(k, row);
        direction.swap_columns(k, column);
        code_.loop("i", k + 1, n_, [&](const ir::Value& i) { direction.subtract_row(i, a_(i, k), k); });
        code_.loop("j", k + 1, n_, [&](const ir::Value& j) { direction.subtract_column(j, a_(k, j), k); });
      }
    });
    return sign;
  }

  // The position of the largest element from row k and column k on.
  ir::Value largest_beyond(const ir::Value& k) const {
    const ir::Reference best = code_.variable("best", ir::kIndex, k * n_ + k);
    code_.loop("i", k, n_, [&](const ir::Value& i) {
      code_.loop("j", k, n_,
                 [&](const ir::Value& j) { best = where(abs(a_(i, j)) > abs(a_.first[best]), i * n_ + j, best); });
    });
    return best;
  }

  // The transposes of the steps, in reverse.
  void undo_elimination() const {
    code_.loop("step", n_, [&](const ir::Value& step) {
      const ir::Value k = named("k", n_ - 1 - step), best = cast(pivots_[k], ir::kIndex);
      code_.loop("j", k + 1, n_, [&](const ir::Value& j) { result_.subtract_column(k, a_(k, j), j); });
      code_.loop("i", k + 1, n_, [&](const ir::Value& i) { result_.subtract_row(k, a_(i, k), i); });
      result_.swap_rows(k, best / n_);
      result_.swap_columns(k, best % n_);
    });
  }

  ir::Value is_among(const ir::Value& i, const std::vector<ir::Value>& rows) const {
    ir::Value found = code_.typed(boolean, false);
    for (const ir::Value& row : rows) found = found || i == row;
    return found;
  }

  // Chooses a different row for the result and for each direction. Such a choice adds the product of the other pivots,
  // times the determinant that the chosen rows make in the same columns.
  void add_terms(std::vector<ir::Value>& rows, const ir::Value& sign) const {
    if (std::ssize(rows) <= order_) {
      return code_.loop("row", n_, [&](const ir::Value& row) {
        code_.when(!is_among(row, rows), [&] {
          rows.push_back(row);
          add_terms(rows, sign);
          rows.pop_back();
        });
      });
    }
    const auto other_pivot = [&](const ir::Value& i) { return where(is_among(i, rows), 1, a_(i, i)); };
    const ir::Value others = named("others", sign * emit_product_in_range(code_, a_.first.dtype(), n_, other_pivot));
    for (std::int64_t column = 0; column <= order_; ++column) {
      std::int64_t filled = 0;
      for (std::int64_t d = 1; d <= order_; ++d) {
        for (std::int64_t j = 0; j <= order_; ++j) {
          if (j != column) minor_.first[filled++] = directions_[d - 1](rows[d], rows[j]);
        }
      }
      const ir::Value term = others * (order_ == 1 ? ir::Value(*minor_.first) : emit_determinant(minor_));
      result_(rows[0], rows[column]) += column % 2 == 0 ? term : -term;
    }
  }

  ir::Builder& code_;
  std::int64_t n_, order_;
  EmittedMatrix a_, result_, minor_;
  /// Where each step found its pivot.
  ir::Array pivots_;
  std::vector<EmittedMatrix> directions_;
};

}  // namespace

void emit_cofactor(const Emission& call) {
  for_each_matrix(call, [&](const ir::Value& item) { const CofactorEmitter emitter(call, item); });
}

}  // namespace spool::detail
