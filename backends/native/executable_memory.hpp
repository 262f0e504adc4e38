// Pages of machine code. They are writable while they are filled and executable after that, but never both.
#pragma once

#include <memory>
#include <span>

namespace spool::detail::native {

/// A copy of `code` that can be run, and that is unmapped with its last owner. Null if the system forbids that.
std::shared_ptr<const std::byte> make_executable(std::span<const std::byte> code);

}  // namespace spool::detail::native
