#include "json/document.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "json/writing.hpp"

namespace spool::detail {

bool Json::flag() const {
  if (kind() == JsonKind::boolean) return item_->integer != 0;
  const bool numeric = kind() == JsonKind::integer || kind() == JsonKind::real;
  if (!numeric || (number() != 0 && number() != 1)) mismatch("true or false");
  return number() == 1;
}

std::int64_t Json::integer() const {
  if (kind() == JsonKind::integer) return item_->integer;
  if (kind() != JsonKind::real || item_->real != std::trunc(item_->real)) mismatch("an integer");
  // From here on a double has lost digits that the file may have had.
  constexpr double kFirstInexact = 0x1p53;
  if (std::abs(item_->real) >= kFirstInexact) mismatch("an integer that fits int64, written in plain digits");
  return static_cast<std::int64_t>(item_->real);
}

double Json::number() const {
  if (kind() == JsonKind::real) return item_->real;
  if (kind() == JsonKind::integer) return static_cast<double>(item_->integer);
  if (!is_string()) mismatch("a number");
  if (characters() == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (characters() == "Infinity") return std::numeric_limits<double>::infinity();
  if (characters() == "-Infinity") return -std::numeric_limits<double>::infinity();
  mismatch(R"(a number, "NaN", "Infinity" or "-Infinity")");
}

std::string_view Json::string() const {
  if (!is_string()) mismatch("a string");
  return characters();
}

Json::Children<Json> Json::elements() const {
  if (!is_array()) mismatch("a list");
  return Children<Json>(*this);
}

Json::Children<Json::Member> Json::members() const {
  if (!is_object()) mismatch("an object");
  return Children<Member>(*this);
}

std::optional<Json> Json::find(std::string_view key) const {
  for (const Member member : members()) {
    if (member.key == key) return member.value;
  }
  return std::nullopt;
}

Json Json::at(std::string_view key) const {
  const std::optional<Json> value = find(key);
  if (!value) fail("the field \"{}\" is missing", key);
  return *value;
}

void Json::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const Member member : members()) {
    if (std::find(keys.begin(), keys.end(), member.key) != keys.end()) continue;
    const std::vector<std::string> known(keys.begin(), keys.end());
    fail("unknown field \"{}\"{}; the fields are: {}", member.key, suggestion(member.key, known), join(known));
  }
}

void Json::append_leaf(std::string& out) const {
  switch (kind()) {
    case JsonKind::boolean: return append_json(out, flag());
    case JsonKind::integer: return append_json(out, item_->integer);
    case JsonKind::real: return append_json(out, item_->real);
    case JsonKind::string: return append_json(out, characters());
    default: out += kind() == JsonKind::null ? "null" : characters();
  }
}

std::string Json::dump() const {
  struct Open {
    const JsonItem* end;
    bool keyed;
    std::size_t written = 0;
  };
  std::string out;
  std::vector<Open> open;
  for (Json at = *this; at.item_ != next().item_;) {
    if (!open.empty() && open.back().written++ > 0)
      out += open.back().keyed && open.back().written % 2 == 0 ? ": " : ", ";
    if (at.is_array() || at.is_object()) {
      out += at.is_array() ? '[' : '{';
      open.push_back({at.next().item_, at.is_object()});
    } else {
      at.append_leaf(out);
    }
    for (++at.item_; !open.empty() && open.back().end == at.item_; open.pop_back())
      out += open.back().keyed ? '}' : ']';
  }
  return out;
}

void Json::mismatch(std::string_view expected) const {
  constexpr std::size_t kMaxShownLength = 80;
  const std::string found = is_array()                                     ? "a list"
                            : is_object()                                  ? "an object"
                            : is_string() && item_->size > kMaxShownLength ? "a string"
                                                                           : dump();
  fail("expected {}, but got {}", expected, found);
}

}  // namespace spool::detail
