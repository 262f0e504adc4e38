#pragma once

#include <stdexcept>

namespace spool {

/// What spool throws for bad input or misuse. The message names the place, what was expected and what came.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace spool
