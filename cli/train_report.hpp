// What spool train shows of a run, and writes about it.
#pragma once

#include <spool/progress.hpp>
#include <spool/trainer.hpp>

#include "csv_log.hpp"

namespace spool::cli {

/// Shows progress and keeps the log. Both start with the first step, so that a refused run leaves an old log alone.
class TrainMonitor {
 public:
  /// An empty `log_path` keeps no log.
  TrainMonitor(const Trainer& trainer, std::filesystem::path log_path, bool validates, bool quiet);

  void show(const TrainProgress& progress);
  /// Adds the epochs that the log lacks.
  void update_log();
  void finish();

 private:
  const Trainer& trainer_;
  std::filesystem::path log_path_;
  bool quiet_;
  std::vector<std::string> columns_{"epoch", "step", "loss"};
  std::optional<CsvLog> log_;
  std::size_t logged_ = 0;
  std::optional<ProgressBar> bar_;
};

/// Does nothing for an empty path, or before the first epoch has ended.
void plot_losses(const std::filesystem::path& path, const std::vector<EpochRecord>& history);

void print_summary(const EpochRecord& last);

}  // namespace spool::cli
