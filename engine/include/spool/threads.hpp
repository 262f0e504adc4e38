// How many threads an operator may use.
#pragma once

#include <spool/detail/compiler.h>

SPOOL_API_BEGIN
namespace spool {

/// Lets large operators use `count` threads, the caller's included. The default is 1: spool starts no thread
/// until this is called.
void set_threads(int count);

/// The count last given to set_threads().
int threads();

/// The cores that this process may run on.
int available_cores();

}  // namespace spool
SPOOL_API_END
