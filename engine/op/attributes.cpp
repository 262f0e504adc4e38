#include "op/attributes.hpp"

#include <bit>
#include <numeric>

namespace spool::detail {

bool operator==(const Attr& a, const Attr& b) {
  if (a.name != b.name) return false;
  const auto* x = std::get_if<double>(&a.value);
  const auto* y = std::get_if<double>(&b.value);
  // By their bits, because 0.0 and -0.0 are different attributes.
  return x && y ? std::bit_cast<std::uint64_t>(*x) == std::bit_cast<std::uint64_t>(*y) : a.value == b.value;
}

Attrs::Attrs(std::initializer_list<Attr> items) : Attrs(std::vector<Attr>(items)) {}

Attrs::Attrs(std::vector<Attr> items) {
  if (!items.empty()) items_ = std::make_shared<const std::vector<Attr>>(std::move(items));
}

const AttrValue* Attrs::find(std::string_view name) const {
  for (const Attr& item : items()) {
    if (item.name == name) return &item.value;
  }
  return nullptr;
}

Attrs Attrs::with(std::string_view name, AttrValue value) const {
  std::vector<Attr> changed(items().begin(), items().end());
  std::erase_if(changed, [&](const Attr& item) { return item.name == name; });
  if (!std::holds_alternative<std::monostate>(value)) changed.push_back({name, std::move(value)});
  return Attrs(std::move(changed));
}

Attrs Attrs::without(std::string_view name) const { return with(name, {}); }

Attrs Attrs::keeping(std::shared_ptr<const void> cache) const {
  const auto both = std::make_shared<std::pair<std::vector<Attr>, std::shared_ptr<const void>>>(
      std::vector<Attr>(items().begin(), items().end()), std::move(cache));
  Attrs result;
  result.items_ = {both, &both->first};
  return result;
}

bool operator==(const Attrs& a, const Attrs& b) {
  return std::is_permutation(a.items().begin(), a.items().end(), b.items().begin(), b.items().end());
}

std::size_t hash_of(const Attrs& attrs) {
  const auto hash_of_value = []<class T>(const T& held) {
    if constexpr (std::is_same_v<T, Shape>) {
      return std::accumulate(held.begin(), held.end(), held.size(), mix_hash);
    } else {
      return std::hash<T>()(held);
    }
  };
  // A sum, because the order of the attributes does not matter.
  std::size_t hash = 0;
  for (const Attr& attr : attrs.items())
    hash += std::visit(hash_of_value, attr.value) * std::hash<std::string_view>()(attr.name);
  return hash;
}

std::string_view describe(AttrKind kind) {
  constexpr std::string_view kNames[] = {"boolean", "integer", "number", "string", "list of integers", "graph"};
  return kNames[static_cast<int>(kind)];
}

AttrSpec flag_attr(std::string name, bool fallback) { return {std::move(name), AttrKind::flag, fallback}; }

AttrSpec integer_attr(std::string name, std::int64_t fallback) {
  return {std::move(name), AttrKind::integer, fallback};
}

AttrSpec number_attr(std::string name, double fallback) { return {std::move(name), AttrKind::number, fallback}; }

AttrSpec choice_attr(std::string name, std::vector<std::string> choices) {
  std::string first = choices.front();
  return {std::move(name), AttrKind::text, std::move(first), false, std::move(choices)};
}

AttrSpec optional_attr(std::string name, AttrKind kind) { return {std::move(name), kind}; }

AttrSpec required_attr(std::string name, AttrKind kind, std::vector<std::string> choices) {
  return {std::move(name), kind, {}, true, std::move(choices)};
}

}  // namespace spool::detail
