// What layers demand of their options and inputs. Messages start like `Linear "encoder.hidden": `.
#pragma once

#include <spool/module.hpp>

#include "op/var_access.hpp"
#include "runtime/text.hpp"
#include "tensor/dims.hpp"

namespace spool::detail {

struct LayerChecks {
  std::string_view kind;
  const Module& part;

  template <class... Arguments>
  void require(bool holds, std::string_view pattern, const Arguments&... arguments) const {
    if (!holds) fail("{} \"{}\": {}", kind, part.name(), text(pattern, arguments...));
  }

  std::int64_t positive(std::string_view what, std::int64_t size) const {
    require(size > 0, "{} must be at least 1, but is {}", what, size);
    return size;
  }

  void fraction(std::string_view what, double value) const {
    require(value >= 0 && value <= 1, "{} must be from 0 to 1, but is {}", what, value);
  }

  void last_axis(const Var& x, std::int64_t width) const {
    require(x.rank() > 0 && may_equal(dims(x).back(), width), "the input must be […, {}], but is {}", width, dims(x));
  }

  void sequences(const Var& x) const {
    require(x.rank() == 3, "the input must be [batch, steps, features], but is {}", dims(x));
  }
};

}  // namespace spool::detail
