// An operator's attributes: what a call gives, and what a schema allows.
#pragma once

#include <memory>
#include <span>
#include <spool/shape.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace spool::detail {

struct GraphData;
using Subgraph = std::shared_ptr<const GraphData>;

using AttrValue = std::variant<std::monostate, bool, std::int64_t, double, std::string, Shape, Subgraph>;

struct Attr {
  /// A literal, or the name in the operator's schema: either outlives every graph.
  std::string_view name;
  AttrValue value;

  friend bool operator==(const Attr& a, const Attr& b);
};

/// The attributes that a call gives. Immutable, so copies are cheap, and an empty one costs nothing.
class Attrs {
 public:
  Attrs() = default;
  Attrs(std::initializer_list<Attr> items);
  explicit Attrs(std::vector<Attr> items);

  std::span<const Attr> items() const { return items_ ? std::span<const Attr>(*items_) : std::span<const Attr>(); }
  const AttrValue* find(std::string_view name) const;
  /// A copy with one attribute added or replaced.
  Attrs with(std::string_view name, AttrValue value) const;
  Attrs without(std::string_view name) const;
  /// The same attributes, which keep `cache` alive for as long as a tape or a graph holds the call.
  Attrs keeping(std::shared_ptr<const void> cache) const;

  friend bool operator==(const Attrs& a, const Attrs& b);

 private:
  std::shared_ptr<const std::vector<Attr>> items_;
};

inline std::size_t mix_hash(std::size_t seed, std::size_t value) { return seed * 0x100000001b3U + value; }
std::size_t hash_of(const Attrs& attrs);

/// A `number` stays an int64 or a double, as it was given, so that it is exact in either kind of tensor.
enum class AttrKind { flag, integer, number, text, integers, graph };

std::string_view describe(AttrKind kind);

struct AttrSpec {
  std::string name;
  AttrKind kind;
  /// Empty for an attribute that has no default.
  AttrValue fallback;
  bool required = false;
  /// The values that a text attribute may take. Empty for any.
  std::vector<std::string> choices;
};

AttrSpec flag_attr(std::string name, bool fallback);
AttrSpec integer_attr(std::string name, std::int64_t fallback);
AttrSpec number_attr(std::string name, double fallback);
/// The first choice is the default.
AttrSpec choice_attr(std::string name, std::vector<std::string> choices);
AttrSpec optional_attr(std::string name, AttrKind kind);
AttrSpec required_attr(std::string name, AttrKind kind, std::vector<std::string> choices = {});

}  // namespace spool::detail
