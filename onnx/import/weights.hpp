// Which initializers are trained. ONNX itself does not say: exporters store statistics, masks and literals beside the
// weights.
#pragma once

#include <spool/tensor.hpp>

#include "proto/model.hpp"

namespace spool::detail::onnx {

class WeightFinder {
 public:
  /// Reads what the exporter recorded of each initializer's origin.
  explicit WeightFinder(const ModelProto& model);

  /// Follows the record if there is one, and otherwise guesses. `elements` is contiguous.
  bool is_weight(std::string_view name, const Tensor& elements) const;

 private:
  /// spool itself writes nothing but parameters as initializers.
  bool takes_all_;
  std::map<std::string_view, bool> recorded_;
};

}  // namespace spool::detail::onnx
