#pragma once

#include <list>
#include <map>
#include <mutex>

#include "op/op_def.hpp"

namespace spool::detail {

/// Operators by name. A definition is never removed or moved, so graphs and tapes hold plain pointers.
class Registry {
 public:
  /// Throws if the name is taken.
  const OpDef& add(OpDef&& definition);
  /// The same for a definition that is kept elsewhere, and is never destroyed.
  void add_reference(const OpDef& definition);
  const OpDef* find(std::string_view name) const;
  /// Sorted by name.
  std::vector<const OpDef*> all() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string_view, const OpDef*> operators_;
  std::list<OpDef> owned_;
};

}  // namespace spool::detail
