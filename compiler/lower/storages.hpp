// Where a graph's values are in scalar code: in an array, or as one IR value for each element.
#pragma once

#include <unordered_map>

#include "kernel/builder.hpp"
#include "schedule/rows.hpp"

namespace spool::detail {

class Storages {
 public:
  Storages(ir::Builder& code, const Schedule& schedule) : code_(code), schedule_(schedule) {}

  ir::Builder& code() const { return code_; }
  const Schedule& schedule() const { return schedule_; }

  /// From now on this is the body of a loop over rows, and set_elements() is given one row of each value.
  void set_row(const ir::Value& row) { row_ = row; }
  bool is_in_row() const { return row_.has_value(); }

  bool has(ValueId storage) const { return slots_.contains(storage); }
  void set_array(ValueId storage, const ir::Array& array) { slots_[storage].array = array; }
  void set_elements(ValueId storage, std::span<const ir::Value> elements);

  /// At the value's first element. A storage that has no array yet is a constant, or gets a local. Not for a row.
  ir::Array array(ValueId id);
  /// Appends the elements of the value, or of its current row, broadcast to `shape`.
  void append_elements(ValueId id, const Shape& shape, std::int64_t row_axis, std::vector<ir::Value>& elements);

  /// Copies a whole storage to an array, or its current row to its place there.
  void store(ValueId storage, const ir::Array& to);

 private:
  static constexpr std::size_t kNoElements = std::numeric_limits<std::size_t>::max();

  struct Slot {
    std::optional<ir::Array> array;
    /// In `elements_`.
    std::size_t first = kNoElements;
  };

  ir::Array array_of(ValueId storage);
  ir::Value load(ValueId storage, const ir::Address& row_start, std::int64_t offset, std::int64_t stride, Dim rows);

  ir::Builder& code_;
  const Schedule& schedule_;
  std::optional<ir::Value> row_;
  std::unordered_map<ValueId, Slot> slots_;
  std::vector<ir::Id> elements_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace spool::detail
