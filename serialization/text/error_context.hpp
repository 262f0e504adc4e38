// Adds to an error the file, field or node that was being read.
#pragma once

#include "runtime/text.hpp"

namespace spool::detail {

/// Runs `body`, and prefixes the message of any Error with `place`: a string, or a function that builds one on demand.
template <class Place, class Body>
decltype(auto) within(const Place& place, const Body& body) {
  try {
    return body();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if constexpr (std::is_invocable_v<Place>) {
      fail("{}: {}", place(), error.what());
    } else {
      fail("{}: {}", place, error.what());
    }
  }
}

}  // namespace spool::detail
