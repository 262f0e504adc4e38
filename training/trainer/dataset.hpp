// Data in memory, checked against the inputs that it feeds.
#pragma once

#include <spool/data.hpp>

#include "rows/layout.hpp"

namespace spool::detail {

/// A hash of types, shapes and elements, as 16 hexadecimal digits. Checkpoints hold these, so it never changes.
std::string fingerprint(const std::vector<Tensor>& tensors);

class Dataset {
 public:
  /// `kind` names the data in errors. It stays on the host, and its batches go to `device`.
  Dataset(const std::vector<Port>& inputs, BatchLayout layout, const NamedTensors& data, std::string_view kind,
          Device device);

  std::int64_t rows() const { return rows_; }
  Device device() const { return device_; }
  /// Abstract tensors for a batch of so many rows.
  std::vector<Tensor> types(std::int64_t rows) const;
  /// A value for each input, with only these rows.
  Vars take(const Tensor& rows) const;
  /// Like minibatches(), but in the data's own order.
  std::vector<Tensor> batches_in_order(std::int64_t batch) const;
  std::string fingerprint() const { return detail::fingerprint(tensors_); }

 private:
  void feed(const std::vector<Port>& inputs, const NamedTensors& data);

  BatchLayout layout_;
  Device device_;
  std::vector<Tensor> tensors_;
  /// On the device: each tensor that has no rows, and so goes whole to every step. The others are not defined().
  std::vector<Tensor> whole_;
  std::int64_t rows_ = 0;
};

}  // namespace spool::detail
