// The bytes of a file that is to be written. Large parts are read from where they lie, so a save copies no tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail {

class Contents {
 public:
  using Sink = std::function<void(std::string_view)>;
  /// Gives its bytes to the sink, in any number of pieces, and the same ones each time.
  using Source = std::function<void(const Sink&)>;

  Contents() = default;
  Contents(std::string bytes);
  Contents(std::uint64_t size, Source source);
  /// The memory must outlive this and its copies.
  static Contents borrowing(std::string_view bytes);

  Contents& append(Contents more);

  std::uint64_t size() const { return size_; }
  void write(const Sink& sink) const;
  std::string joined() const;

 private:
  /// Either the bytes themselves, or their source.
  struct Piece {
    std::string bytes;
    Source source;
  };

  std::vector<Piece> pieces_;
  std::uint64_t size_ = 0;
};

}  // namespace spool::detail
