#include "proto/outline.hpp"

#include <protozero/pbf_writer.hpp>

#include "files/limits.hpp"
#include "proto/fields.hpp"

namespace spool::detail::onnx {
namespace {

struct Extent {
  std::uint64_t begin;
  std::uint64_t end;

  std::uint64_t size() const { return end - begin; }
};

/// Where a field lies in the file.
struct PlacedField {
  std::uint64_t tag;
  Wire wire;
  /// The value of a varint.
  std::uint64_t integer;
  Extent whole;
  Extent value;

  template <class Tag>
  bool is(Tag wanted, Wire encoding = Wire::length_delimited) const {
    return tag == static_cast<std::uint64_t>(wanted) && wire == encoding;
  }
};

// protozero needs a message in memory, so this finds the fields of the three outermost kinds by itself.
class Outliner {
 public:
  explicit Outliner(const FileBytes& file) : file_(file) {}

  Outline run() && {
    walk({0, file_.size()}, [&](const PlacedField& field) {
      if (field.is(ModelField::graph)) return add_message(outline_.bytes, field, outline_graph(field.value));
      append(outline_.bytes, field.whole);
    });
    return std::move(outline_);
  }

 private:
  std::string outline_graph(Extent graph) {
    // Counting first refuses a graph of too many nodes before any is copied.
    std::int64_t nodes = 0;
    walk(graph, [&](const PlacedField& field) { nodes += field.is(GraphField::node); });
    require_within(&FileLimits::nodes, nodes, "the model");

    std::string out;
    walk(graph, [&](const PlacedField& field) {
      if (field.is(GraphField::initializer)) return add_message(out, field, outline_tensor(field.value));
      append(out, field.whole);
    });
    return out;
  }

  std::string outline_tensor(Extent tensor) {
    memory_.add(sizeof(TensorProto));
    const std::optional<PlacedField> elements = plain_elements(tensor);
    std::string out;
    if (elements) {
      append(out, {tensor.begin, elements->whole.begin});
      append(out, {elements->whole.end, tensor.end});
      outline_.elements.emplace_back(file_.part(elements->value.begin, elements->value.size()));
    } else {
      append(out, tensor);
      outline_.elements.emplace_back();
    }
    return out;
  }

  // The one field that has all of a tensor's elements as they are in memory, if there is such a field.
  std::optional<PlacedField> plain_elements(Extent tensor) {
    DataType type = DataType::undefined;
    PlacedField found{};
    std::int64_t count = 0;
    walk(tensor, [&](const PlacedField& field) {
      if (field.is(TensorField::data_type, Wire::varint)) type = static_cast<DataType>(field.integer);
      for (const TensorField tag : {TensorField::raw_data, TensorField::float_data, TensorField::double_data}) {
        if (!field.is(tag, field.wire)) continue;
        found = field;
        ++count;
      }
    });
    const bool plain = found.is(TensorField::raw_data) ||
                       (found.is(TensorField::float_data) && type == DataType::float32) ||
                       (found.is(TensorField::double_data) && type == DataType::float64);
    return count == 1 && plain && found.value.size() > 0 ? std::optional(found) : std::nullopt;
  }

  template <class Visit>
  void walk(Extent message, const Visit& visit) {
    while (message.size() > 0) {
      const PlacedField field = first_field(message);
      visit(field);
      message.begin = field.whole.end;
    }
  }

  PlacedField first_field(Extent rest) {
    constexpr std::uint64_t kMaxStartLength = 2 * protozero::max_varint_length;
    const std::string_view start = view({rest.begin, std::min(rest.end, rest.begin + kMaxStartLength)});
    const char *at = start.data(), *const end = at + start.size();
    try {
      const std::uint64_t key = protozero::decode_varint(&at, end);
      PlacedField field{key >> 3, static_cast<Wire>(key & 7)};
      if (field.tag == 0) throw Malformed();
      std::uint64_t size = 0;
      switch (field.wire) {
        case Wire::varint: field.integer = protozero::decode_varint(&at, end); break;
        case Wire::length_delimited: size = protozero::decode_varint(&at, end); break;
        case Wire::fixed32: size = 4; break;
        case Wire::fixed64: size = 8; break;
        default: throw Malformed();
      }
      const std::uint64_t begin = rest.begin + (at - start.data());
      if (size > rest.end - begin) throw protozero::end_of_buffer_exception();
      field.value = {begin, begin + size};
      field.whole = {rest.begin, begin + size};
      return field;
    } catch (const protozero::exception& fault) {
      fail_malformed(fault, "model", text("the field at byte {}", rest.begin));
    }
  }

  // Valid until the next call.
  std::string_view view(Extent wanted) {
    if (wanted.begin < window_begin_ || wanted.end > window_begin_ + window_.size()) {
      window_ = file_.part(wanted.begin, std::max(wanted.size(), kWindow)).copy();
      window_begin_ = wanted.begin;
    }
    return std::string_view(window_).substr(wanted.begin - window_begin_, wanted.size());
  }

  void append(std::string& out, Extent extent) {
    for (; extent.begin < extent.end; extent.begin += kWindow) {
      out += view({extent.begin, std::min(extent.end, extent.begin + kWindow)});
    }
  }

  static void add_message(std::string& out, const PlacedField& field, const std::string& message) {
    if (message.size() > UINT32_MAX) fail("the field at byte {} is too large for protobuf", field.whole.begin);
    protozero::pbf_writer(out).add_message(field.tag, message);
  }

  static constexpr std::uint64_t kWindow = 1 << 13;

  const FileBytes& file_;
  std::string window_;
  std::uint64_t window_begin_ = 0;
  MemoryBudget memory_;
  Outline outline_;
};

}  // namespace

Outline outline_of(const FileBytes& model) { return Outliner(model).run(); }

}  // namespace spool::detail::onnx
