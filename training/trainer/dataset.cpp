#include "trainer/dataset.hpp"

#include <cstring>
#include <numeric>
#include <spool/ops/movement.hpp>
#include <spool/trainer.hpp>

#include "graph/graph_data.hpp"
#include "json/document.hpp"
#include "mix_bits.hpp"
#include "tensors/conversion.hpp"

namespace spool {

using namespace detail;

namespace {

std::vector<std::int64_t> row_numbers(std::int64_t rows) {
  std::vector<std::int64_t> numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<Tensor> cut(const std::vector<std::int64_t>& order, std::int64_t batch) {
  const Tensor all = tensor(order);
  std::vector<Tensor> batches;
  for (std::int64_t start = 0; start < all.size(); start += batches.back().size()) {
    batches.push_back(all.sliced(0, start, start + std::min(batch, all.size() - start)));
  }
  return batches;
}

Tensor find_tensor(const NamedTensors& data, const Port& port) {
  if (const auto found = data.find(port.name); found != data.end() && found->second.defined()) return found->second;
  std::vector<std::string> names;
  for (const auto& entry : data) {
    if (entry.second.defined()) names.push_back(entry.first);
  }
  fail("there is no \"{}\"{}, only: {}", port.name, suggestion(port.name, names),
       names.empty() ? "nothing" : join(names));
}

Tensor fitted(const Tensor& given, const Port& port, RowAxis rows) {
  Tensor value = within(text("\"{}\"", port.name), [&] { return adapted(given.to(Device()), port.dtype); });
  // One number a row is the same data as a vector or as a column.
  if (rows.axis == 0 && value.rank() == 1 && port.shape.size() == 2) value = value.reshaped({value.size(), 1});
  if (rows.axis == 0 && value.rank() == 2 && port.shape.size() == 1 && value.shape()[1] == 1) {
    value = value.reshaped({value.size()});
  }
  bool fits = value.dtype() == port.dtype && value.shape().size() == port.shape.size();
  for (std::int64_t axis = 0; fits && axis < std::ssize(port.shape); ++axis) {
    fits = axis == rows.axis || !port.shape[axis].is_fixed() || port.shape[axis].fixed() == value.shape()[axis];
  }
  if (!fits) fail("\"{}\" must feed {}, but is {}{}", port.name, describe(port), given.dtype(), given.shape());
  return value.contiguous();
}

}  // namespace

std::vector<Tensor> minibatches(std::int64_t rows, std::int64_t batch, std::int64_t seed, std::int64_t epoch) {
  if (rows < 0) fail("minibatches: rows must be at least 0, but is {}", rows);
  if (batch < 1) fail("minibatches: batch must be at least 1, but is {}", batch);
  std::vector<std::int64_t> order = row_numbers(rows);
  const std::uint64_t key = mix_bits(mix_bits(seed) + epoch);
  for (std::uint64_t left = rows; left > 1; --left) std::swap(order[left - 1], order[mix_bits(key + left) % left]);
  return cut(order, batch);
}

std::string detail::fingerprint(const std::vector<Tensor>& tensors) {
  std::uint64_t hash = 0;
  const auto add = [&](std::uint64_t word) { hash = mix_bits(hash ^ word); };
  for (const Tensor& tensor : tensors) {
    add(static_cast<std::uint64_t>(tensor.dtype()));
    for (const Dim size : tensor.shape()) add(size);
    const Tensor dense = tensor.to(Device()).contiguous();
    const std::size_t bytes = byte_size(dense);
    for (std::size_t at = 0; at < bytes; at += sizeof hash) {
      std::uint64_t word = 0;
      std::memcpy(&word, elements<char>(dense) + at, std::min(sizeof word, bytes - at));
      add(word);
    }
  }
  std::string digits;
  for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(hash >> shift) & 15];
  return digits;
}

Dataset::Dataset(const std::vector<Port>& inputs, BatchLayout layout, const NamedTensors& data, std::string_view kind,
                 Device device)
    : layout_(std::move(layout)), device_(device) {
  within(kind, [&] { feed(inputs, data); });
}

void Dataset::feed(const std::vector<Port>& inputs, const NamedTensors& data) {
  const std::int64_t batch = layout_.fixed_size();
  std::string counted;
  for (const Port& port : inputs) {
    const RowAxis along = layout_.axes[tensors_.size()];
    tensors_.push_back(fitted(find_tensor(data, port), port, along));
    whole_.push_back(along ? Tensor() : tensors_.back().to(device_));
    if (!along) continue;
    const std::int64_t rows = tensors_.back().shape()[along.axis];
    if (rows == 0) fail("\"{}\" has no rows", port.name);
    if (rows_ != 0 && rows != rows_) fail(R"("{}" has {} rows, but "{}" has {})", port.name, rows, counted, rows_);
    rows_ = rows;
    counted = port.name;
  }
  if (layout_.is_one_example()) rows_ = 1;
  if (batch != 0 && rows_ % batch != 0) {
    fail("{} rows do not divide into the graph's fixed batches of {}: give the batch's size a name", rows_, batch);
  }
}

std::vector<Tensor> Dataset::types(std::int64_t rows) const {
  std::vector<Tensor> types;
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    Shape shape = tensors_[i].shape();
    if (layout_.axes[i]) shape[layout_.axes[i].axis] = rows;
    types.push_back(make_abstract(tensors_[i].dtype(), shape));
  }
  return types;
}

Vars Dataset::take(const Tensor& rows) const {
  Vars values;
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    values.push_back(whole_[i].defined()
                         ? Var(whole_[i])
                         : gather(tensors_[i], rows, static_cast<int>(layout_.axes[i].axis)).to(device_));
  }
  return values;
}

std::vector<Tensor> Dataset::batches_in_order(std::int64_t batch) const { return cut(row_numbers(rows_), batch); }

}  // namespace spool
