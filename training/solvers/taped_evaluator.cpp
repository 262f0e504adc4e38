// Evaluation by running the function again at each point, on a tape.
#include <spool/ops.hpp>
#include <spool/tape.hpp>

#include "solvers/evaluator.hpp"
#include "solvers/probed_jacobian.hpp"
#include "solvers/scalar_record.hpp"

namespace spool::detail {
namespace {

// Holds the parameters at a point for as long as it lives.
class ScopedPoint {
 public:
  ScopedPoint(const Unknowns& unknowns, const Vector& x) : parameters_(unknowns.parameters()) {
    for (const Var& parameter : parameters_) saved_values_.emplace_back(parameter.value().clone());
    unknowns.write(x);
  }
  ScopedPoint(const ScopedPoint&) = delete;
  ScopedPoint& operator=(const ScopedPoint&) = delete;
  // The saved values are whole tensors, so restoring them allocates nothing and cannot throw.
  ~ScopedPoint() {
    for (std::size_t i = 0; i < saved_values_.size(); ++i) parameters_[i].assign(saved_values_[i]);
  }

 private:
  const Vars& parameters_;
  Vars saved_values_;
};

class TapedEvaluator final : public Evaluator {
 public:
  TapedEvaluator(Function f, ScalarFunction on_scalars, Unknowns unknowns, double epsilon,
                 std::unique_ptr<ScalarRecord> record)
      : f_(std::move(f)),
        on_scalars_(std::move(on_scalars)),
        unknowns_(std::move(unknowns)),
        record_(std::move(record)),
        probed_(epsilon) {}

  void values(const Vector& x, Vector& values) override {
    if (record_at(x)) {
      values = record_->values();
    } else {
      const ScopedPoint visit(unknowns_, x);
      values = end_to_end(f_(Vars())).to_vector();
    }
  }

  void jacobian(const Vector& x, Jacobian& jacobian) override {
    if (record_at(x)) {
      record_->jacobian(pattern_, entries_);
    } else {
      probe(x);
    }
    // A branch may bring new entries. The old ones stay, so that the layout settles.
    const bool has_layout = layout_ && std::cmp_equal(layout_->rows, pattern_.rows);
    if (has_layout && jacobian.assign(layout_, pattern_, entries_)) return;
    layout_ = x.size() <= kMaxDenseUnknowns
                  ? std::make_shared<const JacobianLayout>(pattern_.rows, x.size())
                  : std::make_shared<const JacobianLayout>(pattern_, has_layout ? layout_.get() : nullptr);
    jacobian.assign(layout_, pattern_, entries_);
  }

  std::pair<double, Vector> value_and_gradient(const Vector& x) override {
    if (record_at(x) && record_->values().size() == 1) return {record_->values()[0], record_->gradient()};
    const ScopedPoint visit(unknowns_, x);
    Tape tape;
    const Var value = end_to_end(f_(Vars()));
    return {value.item(), end_to_end(tape.gradient(value, unknowns_.parameters())).to_vector()};
  }

 private:
  // False once the function has turned out to need more than scalar statements.
  bool record_at(const Vector& x) {
    if (!on_scalars_) return false;
    if (record_ && record_->point() == x) return true;
    record_.reset();  // The next tape takes over its memory.
    record_ = ScalarRecord::make(on_scalars_, x);
    if (!record_) on_scalars_ = nullptr;
    return record_ != nullptr;
  }

  // A gradient Jᵀ·u is linear in u, so differentiating it in u gives products with J.
  void probe(const Vector& x) {
    const ScopedPoint visit(unknowns_, x);
    Tape outer;
    Var weights, gradient;
    {
      Tape inner;
      const Var values = end_to_end(f_(Vars()));
      weights = outer.watch(zeros(values.shape(), float64).to(values.device()));
      gradient = end_to_end(inner.gradient(values, unknowns_.parameters(), weights));
    }
    const auto times = [&](const Vector& direction) {
      return outer.gradient(gradient, weights, tensor(direction).to(gradient.device())).to_vector();
    };
    probed_.evaluate(times, weights.size(0), std::ssize(x), pattern_, entries_);
  }

  Function f_;
  ScalarFunction on_scalars_;
  Unknowns unknowns_;
  std::unique_ptr<ScalarRecord> record_;
  ProbedJacobian probed_;
  /// The latest Jacobian.
  Csr pattern_;
  Vector entries_;
  std::shared_ptr<const JacobianLayout> layout_;
};

}  // namespace

std::unique_ptr<Evaluator> make_taped_evaluator(Function f, ScalarFunction on_scalars, Unknowns unknowns,
                                                double epsilon, std::unique_ptr<ScalarRecord> record) {
  return std::make_unique<TapedEvaluator>(std::move(f), std::move(on_scalars), std::move(unknowns), epsilon,
                                          std::move(record));
}

}  // namespace spool::detail
