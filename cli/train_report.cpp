#include "train_report.hpp"

#include <fmt/format.h>

#include <cmath>

#include "command.hpp"
#include "plot.hpp"

namespace spool::cli {

TrainMonitor::TrainMonitor(const Trainer& trainer, std::filesystem::path log_path, bool validates, bool quiet)
    : trainer_(trainer), log_path_(std::move(log_path)), quiet_(quiet) {
  if (validates) columns_.emplace_back("validation_loss");
}

void TrainMonitor::show(const TrainProgress& progress) {
  if (!log_) update_log();
  if (quiet_) return;
  if (!bar_) bar_.emplace("train", progress.steps, stderr);
  bar_->update(progress.step, progress.loss);
}

// The checkpoint has the earlier epochs, so a resumed log has neither gaps nor repeats.
void TrainMonitor::update_log() {
  if (log_path_.empty()) return;
  if (!log_) log_.emplace(log_path_, columns_);
  for (; logged_ < trainer_.history().size(); ++logged_) {
    const EpochRecord& record = trainer_.history()[logged_];
    std::vector<double> row{static_cast<double>(record.epoch), static_cast<double>(record.step), record.loss};
    if (record.validation_loss) row.push_back(*record.validation_loss);
    log_->add(row);
  }
}

void TrainMonitor::finish() {
  update_log();
  if (bar_) bar_->finish();
}

void plot_losses(const std::filesystem::path& path, const std::vector<EpochRecord>& history) {
  if (path.empty() || history.empty()) return;
  std::vector<Series> series{{"training"}};
  if (history[0].validation_loss) series.push_back({"validation"});
  for (Series& curve : series) {
    curve.points = history.size() == 1;
    for (const EpochRecord& record : history) {
      curve.x.push_back(static_cast<double>(record.epoch));
      curve.y.push_back(&curve == series.data() ? record.loss : record.validation_loss.value_or(NAN));
    }
  }
  write_plot(path, {{"Loss", "epoch", "loss", series}});
}

void print_summary(const EpochRecord& last) {
  print(fmt::format("{{\"epochs\": {}, \"steps\": {}, \"loss\": {}{}}}\n", last.epoch, last.step, last.loss,
                    last.validation_loss ? fmt::format(", \"validation_loss\": {}", *last.validation_loss) : ""));
}

}  // namespace spool::cli
