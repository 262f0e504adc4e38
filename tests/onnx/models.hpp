// Small ONNX models, written field by field. The numbers are those of onnx.proto.
#pragma once

#include <protozero/pbf_writer.hpp>
#include <spool/onnx.hpp>

#include "serialization/scratch.hpp"

namespace spool::testing::proto {

using Strings = std::vector<std::string>;

/// Encoded fields. Joining two gives a message with the fields of both.
using Bytes = std::string;

inline Bytes field(std::uint32_t tag, std::int64_t value) {
  Bytes bytes;
  protozero::pbf_writer(bytes).add_int64(tag, value);
  return bytes;
}

inline Bytes field(std::uint32_t tag, const Bytes& value) {
  Bytes bytes;
  protozero::pbf_writer(bytes).add_string(tag, value);
  return bytes;
}

template <class List = Strings>
Bytes fields(std::uint32_t tag, const List& values) {
  Bytes bytes;
  for (const auto& value : values) bytes += field(tag, value);
  return bytes;
}

enum Type { kFloat = 1, kUint8 = 2, kUint16 = 4, kInt64 = 7, kBool = 9, kHalf = 10, kBrainHalf = 16 };

inline Bytes entry(const std::string& key, const std::string& value) { return field(1, key) + field(2, value); }

/// A tensor with no elements yet.
inline Bytes header(const std::string& name, Type type, const Shape& shape) {
  return fields(1, shape) + field(2, type) + field(8, name);
}
inline Bytes floats(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  return header(name, kFloat, shape) + field(9, bytes_of(values));
}
inline Bytes integers(const std::string& name, const Shape& shape, const Shape& values) {
  return header(name, kInt64, shape) + fields(7, values);
}
inline Bytes truth(const std::string& name, bool value) { return header(name, kBool, {}) + field(5, value ? 1 : 0); }

inline Bytes input(const std::string& name, const std::vector<Size>& shape, Type type = kFloat) {
  Bytes sizes;
  for (const Size& size : shape) sizes += field(1, size.is_fixed() ? field(1, size.fixed()) : field(2, size.name()));
  return field(1, name) + field(2, field(1, field(1, type) + field(2, sizes)));
}
/// Values that declare no type.
inline Strings untyped(Strings names) {
  for (std::string& name : names) name = field(1, name);
  return names;
}

inline Bytes integer(const std::string& name, std::int64_t value) {
  return field(1, name) + field(20, 2) + field(3, value);
}
inline Bytes word(const std::string& name, const std::string& value) {
  return field(1, name) + field(20, 3) + field(4, value);
}

inline Bytes list(const std::string& name, const Shape& values) {
  return field(1, name) + field(20, 7) + fields(8, values);
}
inline Bytes subgraph(const std::string& name, const Bytes& graph) {
  return field(1, name) + field(20, 5) + field(6, graph);
}
/// An integer attribute that takes its value from one of the function's.
inline Bytes reference(const std::string& name, const std::string& to) {
  return field(1, name) + field(20, 2) + field(21, to);
}

inline Bytes node(const std::string& op, const Strings& inputs, const Strings& outputs,
                  const Strings& attributes = {}) {
  return fields(1, inputs) + fields(2, outputs) + field(4, op) + fields(5, attributes);
}
inline Bytes named(const std::string& name, const Bytes& node) { return node + field(3, name); }
inline Bytes local(const Bytes& node) { return node + field(7, "local"); }

inline Bytes graph(const Strings& inputs, const Strings& nodes, const Strings& outputs,
                   const Strings& initializers = {}) {
  return fields(1, nodes) + fields(5, initializers) + fields(11, inputs) + fields(12, untyped(outputs));
}

inline Bytes model(const Bytes& graph, std::int64_t opset = 18) {
  return field(1, 8) + field(7, graph) + field(8, field(2, opset));
}

/// A function of the domain "local", to be joined to a model.
inline Bytes function(const std::string& name, const Strings& inputs, const Strings& nodes, const Strings& outputs,
                      const Strings& defaults = {}) {
  return field(25, field(1, name) + fields(4, inputs) + fields(5, outputs) + fields(7, nodes) + field(9, field(2, 18)) +
                       field(10, "local") + fields(11, defaults));
}

/// y = x · w, for x of shape [batch, 2].
inline Bytes scaling(const Bytes& w = floats("w", {2}, {2, 3})) {
  return model(graph({input("x", {"batch", 2})}, {node("Mul", {"x", "w"}, {"y"})}, {"y"}, {w}));
}

inline Strings parameter_names(const Graph& imported) {
  Strings names;
  for (const auto& [name, value] : imported.parameters()) names.push_back(name);
  return names;
}

}  // namespace spool::testing::proto
