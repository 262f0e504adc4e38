#include "lower/storages.hpp"

#include "lower/node.hpp"

namespace spool::detail {
namespace {

ir::Address moved_by(ir::Address address, std::int64_t elements) {
  address.offset += elements;
  return address;
}

}  // namespace

void Storages::set_elements(ValueId storage, std::span<const ir::Value> elements) {
  slots_[storage].first = elements_.size();
  for (const ir::Value& element : elements) elements_.push_back(element.id());
}

ir::Array Storages::array_of(ValueId storage) {
  const Tensor& type = schedule_.graph.type(storage);
  Slot& slot = slots_[storage];
  if (slot.array) return *slot.array;
  slot.array = is_abstract(type) ? code_.local(nullptr, type.dtype(), type.size()) : constant_array(code_, type);
  if (slot.first != kNoElements) {
    store(storage, *slot.array);
    code_.freeze(*slot.array);
  }
  return *slot.array;
}

ir::Array Storages::array(ValueId id) {
  const auto [storage, bytes] = schedule_.places[id];
  const auto width = static_cast<std::int64_t>(size_of(schedule_.graph.type(storage).dtype()));
  return bytes == 0 ? array_of(storage) : array_of(storage) + bytes / width;
}

// A constant that is the same in every row, as a seed under a vmap is, becomes a literal.
ir::Value Storages::load(ValueId storage, const ir::Address& row_start, std::int64_t offset, std::int64_t stride,
                         Dim rows) {
  const Tensor& type = schedule_.graph.type(storage);
  if (!is_abstract(type) && is_same_in_every_row(type, offset, stride, rows))
    return code_.load({.buffer = row_start.buffer, .offset = offset});
  return code_.load(moved_by(row_start, offset));
}

void Storages::append_elements(ValueId id, const Shape& shape, std::int64_t row_axis,
                               std::vector<ir::Value>& elements) {
  const Tensor& type = schedule_.graph.type(id);
  const auto [storage, bytes] = schedule_.places[id];
  const std::int64_t first = bytes / static_cast<std::int64_t>(size_of(type.dtype()));
  offsets_.clear();
  if (type.size() == 1) {
    offsets_.resize(product(shape), first);
  } else {
    append_offsets(shape, broadcast_strides(row_shape(type.shape(), row_axis), type.strides(), shape), first, offsets_);
  }
  const std::int64_t stride = row_axis == kNoRowAxis ? 0 : type.strides()[row_axis];
  const Dim rows = stride == 0 ? 1 : type.shape()[row_axis];

  if (const std::size_t kept = slots_[storage].first; kept != kNoElements) {
    for (const std::int64_t offset : offsets_) {
      const std::int64_t within_row = row_ ? offset / (stride * rows) * stride + offset % stride : offset;
      elements.emplace_back(code_, elements_[kept + within_row]);
    }
    return;
  }
  const ir::Address row_start = (stride == 0 ? array_of(storage) : array_of(storage) + *row_ * stride).address();
  for (const std::int64_t offset : offsets_) elements.push_back(load(storage, row_start, offset, stride, rows));
}

void Storages::store(ValueId storage, const ir::Array& to) {
  const Tensor& type = schedule_.graph.type(storage);
  const std::size_t first = slots_[storage].first;
  if (first == kNoElements) return copy(array_of(storage), to, type.size());
  std::vector<std::int64_t> offsets;
  append_offsets(row_shape(type.shape(), row_ ? schedule_.row_axes[storage] : kNoRowAxis),
                 contiguous_strides(type.shape()), 0, offsets);
  const ir::Address start = (row_ ? to + *row_ * row_stride(schedule_, storage) : to).address();
  for (std::size_t k = 0; k < offsets.size(); ++k)
    code_.store(moved_by(start, offsets[k]), {code_, elements_[first + k]});
}

}  // namespace spool::detail
