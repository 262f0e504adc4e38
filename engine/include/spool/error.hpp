// The exceptions that spool throws.
#pragma once

#include <spool/detail/compiler.h>

#include <stdexcept>

SPOOL_API_BEGIN
namespace spool {

/// What spool throws for bad input or misuse. The message names the place, what was expected and what came.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown when the memory for a tensor or a workspace cannot be had.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace spool
SPOOL_API_END
