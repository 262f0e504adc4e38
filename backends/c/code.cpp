#include "c/code.hpp"

#include <utility>

namespace spool::detail::c99 {

void Code::add(const std::string& words) { lines_.append(2 * depth_, ' ').append(words) += '\n'; }

void Code::list(const std::string& head, const Strings& items, const std::string& tail) {
  constexpr std::size_t kColumns = 116;
  std::string current = head;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) current += ',';
    if (i > 0 && 2 * depth_ + current.size() + items[i].size() >= kColumns) add(std::exchange(current, "   "));
    current.append(i > 0 ? " " : "").append(items[i]);
  }
  add(current + tail);
}

void Code::open(const std::string& header) {
  add(header.empty() ? "{" : header + " {");
  ++depth_;
}

void Code::otherwise() {
  --depth_;
  open("} else");
}

void Code::close() {
  --depth_;
  add("}");
}

}  // namespace spool::detail::c99
