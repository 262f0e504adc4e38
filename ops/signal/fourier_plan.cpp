#include "signal/fourier_plan.hpp"

#include <algorithm>
#include <mutex>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace spool::detail {
namespace {

// Together they bound the plans that are kept at about 20 MB.
constexpr std::size_t kMaxPlansKept = 4;
constexpr std::int64_t kMaxPaddedKept = 1 << 17;

// The first length from `least` on that has no factors but 2, 3 and 5.
std::int64_t smooth_length(std::int64_t least) {
  std::int64_t best = 2 * least;
  for (std::int64_t fives = 1; fives < best; fives *= 5) {
    for (std::int64_t odd = fives; odd < best; odd *= 3) {
      std::int64_t length = odd;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

}  // namespace

Chirp::Chirp(std::int64_t length, std::int64_t padded) : weights(length), spectrum(padded) {
  std::vector<ComplexNumber> wrapped(padded);
  for (std::int64_t j = 0; j < length; ++j) {
    // Whole turns are removed in integers, which keeps the angle exact.
    const double half_turns = static_cast<double>(j * j % (2 * length)) / static_cast<double>(length);
    weights[j] = std::polar(1.0, -std::numbers::pi * half_turns);
    wrapped[j] = wrapped[(padded - j) % padded] = std::conj(weights[j]) / static_cast<double>(padded);
  }
  FourierPlan(padded).transform(wrapped.data(), spectrum.data());
}

struct FourierPlan::Transformer : Eigen::FFT<double> {};

FourierPlan::FourierPlan(std::int64_t length)
    : length_(length),
      padded_(smooth_length(length) == length ? length : smooth_length(2 * length - 1)),
      transformer_(std::make_unique<Transformer>()),
      chirp_(padded_ == length ? nullptr : std::make_unique<Chirp>(length, padded_)) {
  // Eigen makes its tables in the first transform, and after that only reads them.
  std::vector<ComplexNumber> unused(2 * padded_);
  if (length > 1) transformer_->fwd(unused.data(), unused.data() + padded_, padded_);
}

FourierPlan::~FourierPlan() = default;

std::shared_ptr<const FourierPlan> FourierPlan::shared(std::int64_t length) {
  static std::mutex mutex;
  // Never destroyed, so that graphs in static storage stay usable to the end.
  static auto& kept = *new std::vector<std::shared_ptr<const FourierPlan>>;
  {
    const std::lock_guard lock(mutex);
    for (const auto& plan : kept) {
      if (plan->length_ == length) return plan;
    }
  }
  auto plan = std::make_shared<const FourierPlan>(length);
  if (plan->padded_ > kMaxPaddedKept) return plan;
  const std::lock_guard lock(mutex);
  if (kept.size() == kMaxPlansKept) kept.erase(kept.begin());
  kept.push_back(plan);
  return plan;
}

void FourierPlan::transform(ComplexNumber* x, ComplexNumber* y) const {
  if (length_ == 1) {  // Eigen does not take this length.
    *y = *x;
    return;
  }
  if (!chirp_) return transformer_->fwd(y, x, padded_);
  for (std::int64_t j = 0; j < length_; ++j) x[j] *= chirp_->weights[j];
  std::fill(x + length_, x + padded_, 0);
  transformer_->fwd(y, x, padded_);
  // Between two conjugations, the forward transform is the inverse.
  for (std::int64_t k = 0; k < padded_; ++k) x[k] = std::conj(y[k] * chirp_->spectrum[k]);
  transformer_->fwd(y, x, padded_);
  for (std::int64_t k = 0; k < length_; ++k) y[k] = std::conj(y[k]) * chirp_->weights[k];
}

}  // namespace spool::detail
