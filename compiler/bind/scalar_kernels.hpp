// The kernels of a schedule's scalar code: machine code where it can be had, and otherwise the interpreter's.
#pragma once

#include "lower/scalar_code.hpp"

namespace spool::detail {

class ScalarKernels {
 public:
  ScalarKernels();

  Schedule schedule(GraphData specialized) { return lowering_.schedule(std::move(specialized)); }

  /// Appends the step of a group of scalar code or of rows, which has no kernel until finish().
  void add(const Schedule& schedule, const Group& group, std::vector<Step>& steps);
  /// All the machine code is made at once, so that it shares its pages.
  void finish(std::vector<Step>& steps) &&;

 private:
  struct Pending {
    std::size_t step;
    std::shared_ptr<const ir::Function> function;
    /// For a loop over rows: how many, and the tasks that share them.
    Dim rows = 0;
    int tasks = 1;
  };

  bool is_native_;
  ScalarLowering lowering_;
  std::vector<Pending> pending_;
};

}  // namespace spool::detail
