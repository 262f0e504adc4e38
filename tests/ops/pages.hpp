// Pages of memory with chosen rights.
#pragma once

#include <cstddef>
#include <memory>

namespace spool::test {

std::size_t page_bytes();
/// Pages that may be neither read nor written.
std::shared_ptr<void> reserve_pages(std::size_t bytes);
void open_pages(void* start, std::size_t bytes, bool writable);

}  // namespace spool::test
