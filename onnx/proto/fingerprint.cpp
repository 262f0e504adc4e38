#include "proto/fingerprint.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "runtime/text.hpp"

namespace spool::detail::onnx {
namespace {

// 64-bit FNV-1a, with each list after its length.
class NodeHasher {
 public:
  void add(const NodeProto& node) {
    add(node.domain);
    add(node.op);
    add_values(node.inputs);
    add_values(node.outputs);
    std::vector<const AttributeProto*> attributes;
    for (const AttributeProto& attribute : node.attributes) attributes.push_back(&attribute);
    std::sort(attributes.begin(), attributes.end(), [](auto* a, auto* b) { return a->name < b->name; });
    add(std::ssize(attributes));
    for (const AttributeProto* attribute : attributes) add(*attribute);
  }

  std::uint64_t hash = 0xcbf29ce484222325;
  Names values;

 private:
  void add_byte(std::uint64_t byte) { hash = (hash ^ (byte & 0xff)) * 0x100000001b3; }
  void add(std::int64_t integer) {
    for (int shift = 0; shift < 64; shift += 8) add_byte(static_cast<std::uint64_t>(integer) >> shift);
  }
  void add(double number) { add(std::bit_cast<std::int64_t>(number)); }
  void add(std::string_view characters) {
    add(std::ssize(characters));
    for (const char byte : characters) add_byte(static_cast<unsigned char>(byte));
  }
  template <class List>
  void add_all(const List& list) {
    add(std::ssize(list));
    for (const auto& item : list) add(item);
  }

  void add(const ValueProto& value) { add_values({value.name}); }
  void add_values(const Names& names) {
    add(std::ssize(names));
    for (const std::string_view name : names) {
      const auto [entry, added] = numbers_.try_emplace(name, std::ssize(values));
      if (added) values.push_back(name);
      add(entry->second);
    }
  }

  void add(const TensorProto& tensor) {
    add(static_cast<std::int64_t>(tensor.type));
    add_all(tensor.dims);
    add(std::string_view(tensor.raw.copy()));
    add_all(tensor.numbers);
    add_all(tensor.integers);
  }

  void add(const AttributeProto& attribute) {
    add(attribute.name);
    add(attribute.number);
    add(attribute.integer);
    add(attribute.text);
    add_all(attribute.numbers);
    add_all(attribute.integers);
    add_all(attribute.texts);
    if (attribute.tensor) add(*attribute.tensor);
    if (!attribute.graph) return;
    add_all(attribute.graph->inputs);
    add_all(attribute.graph->initializers);
    add_all(attribute.graph->nodes);
    add_all(attribute.graph->outputs);
  }

  std::unordered_map<std::string_view, std::int64_t> numbers_;
};

}  // namespace

Fingerprint::Fingerprint(std::span<const NodeProto* const> nodes) {
  NodeHasher hasher;
  for (const NodeProto* node : nodes) hasher.add(*node);
  digest = to_text(hasher.hash);
  values = std::move(hasher.values);
}

}  // namespace spool::detail::onnx
