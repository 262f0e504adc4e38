// A Cholesky factorisation of JᵀJ takes a small fraction of the time of an SVD of J, and usually gives the same step.
#include "solvers/linear/model.hpp"

namespace spool::detail {
namespace {

class SwitchingModel final : public LinearModel {
 public:
  explicit SwitchingModel(double epsilon) : normal_(make_normal_model(epsilon, {})), svd_(make_svd_model(epsilon)) {}

  void reset(const Linearisation& point, const Vector& scales, const std::vector<bool>& free) override {
    point_ = &point;
    scales_ = scales;
    free_ = free;
    current_ = nullptr;
  }

  double removable(double enough) override { return either().removable(enough); }
  TrialStep step_within(double radius) override { return either().step_within(radius); }
  std::int64_t rank() override { return use(*svd_).rank(); }
  double variance(const Vector& gradient, Vector* covariances) override {
    return use(*svd_).variance(gradient, covariances);
  }

 private:
  LinearModel& use(LinearModel& model) {
    if (current_ != &model) model.reset(*point_, scales_, free_);
    current_ = &model;
    return model;
  }

  LinearModel& either() {
    if (current_) return *current_;
    if (std::ssize(point_->residuals) < std::ranges::count(free_, true)) return use(*svd_);
    use(*normal_);
    return normal_->is_well_conditioned() ? *normal_ : use(*svd_);
  }

  std::unique_ptr<NormalModel> normal_;
  std::unique_ptr<LinearModel> svd_;
  /// The one that models the point, if either does yet.
  LinearModel* current_ = nullptr;
  const Linearisation* point_ = nullptr;
  Vector scales_;
  std::vector<bool> free_;
};

}  // namespace

std::unique_ptr<LinearModel> make_switching_model(double epsilon) { return std::make_unique<SwitchingModel>(epsilon); }

}  // namespace spool::detail
