// An earlier state of training, to go back to if it diverges.
#pragma once

#include <chrono>
#include <spool/function.hpp>

#include "files/file_bytes.hpp"

namespace spool::detail {

/// The values of some parameters. A copy of a large model with its optimiser would double the memory that training
/// takes, so that goes into a file with no name, if there is room for one.
class StateCopy {
 public:
  /// The file goes into `folder`, or if that is empty, among the system's temporary files.
  StateCopy(Vars parameters, const std::filesystem::path& folder);

  /// Whether the parameters are too large to copy every few steps. This depends on their shapes alone.
  bool is_large() const { return is_large_; }
  /// Whether enough time has passed that another copy would take only a small part of it.
  bool has_paid_off() const;
  void restore() const;

 private:
  Vars parameters_;
  bool is_large_;
  /// One of these holds the values.
  std::vector<Tensor> tensors_;
  FileBytes file_;
  std::chrono::steady_clock::time_point paid_off_at_;
};

}  // namespace spool::detail
