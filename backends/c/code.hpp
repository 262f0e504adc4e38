// Indented lines of C.
#pragma once

#include "runtime/text.hpp"

namespace spool::detail::c99 {

using Strings = std::vector<std::string>;

class Code {
 public:
  explicit Code(int depth = 0) : depth_(depth) {}

  template <class... Arguments>
  void line(std::string_view pattern, const Arguments&... arguments) {
    add(text(pattern, arguments...));
  }
  /// The items with commas between them, on as many lines as they need.
  void list(const std::string& head, const Strings& items, const std::string& tail);
  /// Starts a block, after a header such as `if (x)` or after none.
  void open(const std::string& header);
  /// Ends the block of an `if`, and opens that of its `else`.
  void otherwise();
  void close();

  const std::string& str() const { return lines_; }

 private:
  void add(const std::string& words);

  std::string lines_;
  int depth_;
};

}  // namespace spool::detail::c99
