// Parsed JSON as one flat array.
//
// A container is followed by its descendants, and an object's children are keys and values in turn. That takes 16
// bytes a value and no allocation of its own, so a million nodes parse quickly and are destroyed without recursion.
// Users can raise the limit on nesting, so code that recurses over a document needs a bound of its own.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "text/error_context.hpp"

namespace spool::detail {

/// A `verbatim` is a number that is kept as it was written.
enum class JsonKind : std::uint8_t { null, boolean, integer, real, verbatim, string, array, object };

struct JsonItem {
  JsonKind kind;
  /// A container's elements or members, or the bytes of a text.
  std::uint32_t size;
  union {
    std::int64_t integer;
    double real;
    /// Where a text starts among the document's strings.
    std::size_t offset;
    /// The items that follow a container and belong to it.
    std::size_t descendants;
  };
};

/// A view of one value in a JsonDocument. Asking it for what it is not throws an Error that says what it is.
class Json {
 public:
  struct Member;
  template <class Child>
  class Children;

  Json(const JsonItem* item, const char* strings) : item_(item), strings_(strings) {}

  JsonKind kind() const { return item_->kind; }
  bool is_string() const { return kind() == JsonKind::string; }
  bool is_array() const { return kind() == JsonKind::array; }
  bool is_object() const { return kind() == JsonKind::object; }

  /// Also takes 0 and 1.
  bool flag() const;
  /// Also takes a whole number such as 3.0.
  std::int64_t integer() const;
  /// Also takes "NaN", "Infinity" and "-Infinity".
  double number() const;
  std::string_view string() const;
  Children<Json> elements() const;
  Children<Member> members() const;

  std::optional<Json> find(std::string_view key) const;
  Json at(std::string_view key) const;
  /// Refuses any other key, which is most likely a misspelt one.
  void allow_only(std::initializer_list<std::string_view> keys) const;

  /// The value as JSON on one line.
  std::string dump() const;
  [[noreturn]] void mismatch(std::string_view expected) const;

 private:
  std::string_view characters() const { return {strings_ + item_->offset, item_->size}; }
  void append_leaf(std::string& out) const;
  Json next() const { return {item_ + 1 + (kind() >= JsonKind::array ? item_->descendants : 0), strings_}; }

  const JsonItem* item_;
  const char* strings_;
};

struct Json::Member {
  std::string_view key;
  Json value;
};

/// An array's elements or an object's members. It is its own iterator.
template <class Child>
class Json::Children {
 public:
  explicit Children(Json parent) : at_(parent.item_ + 1, parent.strings_), left_(parent.item_->size) {}

  std::size_t size() const { return left_; }
  Children begin() const { return *this; }
  std::nullptr_t end() const { return nullptr; }
  bool operator!=(std::nullptr_t) const { return left_ != 0; }

  Child operator*() const {
    if constexpr (kKeyed) {
      return {at_.characters(), at_.next()};
    } else {
      return at_;
    }
  }
  void operator++() {
    at_ = kKeyed ? at_.next().next() : at_.next();
    --left_;
  }

 private:
  static constexpr bool kKeyed = std::is_same_v<Child, Member>;
  Json at_;
  std::size_t left_;
};

class JsonDocument {
 public:
  /// Takes comments, a byte order mark, UTF-16 and bare NaN and Infinity. Refuses a key that an object has twice, and
  /// text that is past the limit on nesting or memory.
  /// Numbers under the root's member `verbatim_key` keep their digits, and can only be dumped.
  explicit JsonDocument(std::string_view source, std::string_view verbatim_key = {});

  Json root() const { return {items_.data(), strings_.data()}; }

 private:
  class Builder;
  std::vector<JsonItem> items_;
  std::string strings_;
};

/// Reads a required member with `read`, and names it in any Error.
template <class Read>
auto read_field(Json object, std::string_view key, const Read& read) {
  const Json value = object.at(key);
  return within([&] { return text("\"{}\"", key); }, [&] { return std::invoke(read, value); });
}

}  // namespace spool::detail
