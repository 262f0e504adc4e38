// What Scan and While share.
#pragma once

#include "control/subgraphs.hpp"
#include "op/emission.hpp"

namespace spool::detail {

/// A loop's results, from the arguments of one step.
Types infer_loop(const Call& call, const ScanParts& parts, std::span<const Var> arguments);

/// One position along the first axis, as a view that can be written.
Tensor row_view(const Tensor& whole, Dim position);

/// A loop's body in the kernel IR. Each state lives in its output.
class EmittedLoop {
 public:
  /// Copies the first state to the outputs. `types` are the body's inputs.
  EmittedLoop(const Emission& call, const ScanParts& parts, std::vector<Tensor> types);

  /// Emits a step that reads and writes one position of the sequences and the stacked results.
  void step(const ir::Value& position) const;

 private:
  const Emission& call_;
  ScanParts parts_;
  std::vector<Tensor> types_;
  Types results_;
  LoweredGraph body_;
};

}  // namespace spool::detail
