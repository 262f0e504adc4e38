#include "files/contents.hpp"

namespace spool::detail {

Contents::Contents(std::string bytes) : size_(bytes.size()) { pieces_.push_back({std::move(bytes), {}}); }

Contents::Contents(std::uint64_t size, Source source) : size_(size) { pieces_.push_back({{}, std::move(source)}); }

Contents Contents::borrowing(std::string_view bytes) {
  return {bytes.size(), [bytes](const Sink& sink) { sink(bytes); }};
}

Contents& Contents::append(Contents more) {
  for (Piece& piece : more.pieces_) {
    if (piece.source || pieces_.empty() || pieces_.back().source) {
      pieces_.push_back(std::move(piece));
    } else {
      pieces_.back().bytes += piece.bytes;
    }
  }
  size_ += more.size_;
  return *this;
}

void Contents::write(const Sink& sink) const {
  for (const Piece& piece : pieces_) piece.source ? piece.source(sink) : sink(piece.bytes);
}

std::string Contents::joined() const {
  std::string whole;
  whole.reserve(size_);
  write([&](std::string_view bytes) { whole += bytes; });
  return whole;
}

}  // namespace spool::detail
