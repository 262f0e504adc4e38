#include "tensors/safetensors.hpp"

#include <algorithm>
#include <cstring>

#include "files/limits.hpp"
#include "json/writing.hpp"
#include "tensor/dims.hpp"
#include "tensor/storage.hpp"
#include "tensors/json_tensor.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail {
namespace {

using HeaderLength = std::uint64_t;

const StoredType* read_type(Json json, NarrowTypes narrow) {
  for (const StoredType& type : stored_types(narrow)) {
    if (type.safetensors == json.string()) return &type;
  }
  std::vector<std::string> known;
  for (const StoredType& type : stored_types()) known.emplace_back(type.safetensors);
  json.mismatch("one of " + join(known));
}

struct HeaderEntry {
  std::string name;
  StoredArray array;
  std::uint64_t begin;
  std::uint64_t end;
};

HeaderEntry read_header_entry(Json::Member member, std::uint64_t data_size, NarrowTypes narrow) {
  StoredArray array{read_field(member.value, "dtype", [&](Json name) { return read_type(name, narrow); }),
                    read_field(member.value, "shape", read_shape)};
  const Shape range = read_field(member.value, "data_offsets", [](Json offsets) {
    if (offsets.elements().size() != 2) offsets.mismatch("a start and an end");
    Shape both;
    for (const Json offset : offsets.elements()) both.push_back(offset.integer());
    return both;
  });
  if (range[0] < 0 || range[0] > range[1] || std::cmp_greater(range[1], data_size)) {
    fail("its bytes {} are not among the {} that the file has: it may be cut short", range, data_size);
  }
  const std::uint64_t begin = range[0], end = range[1];
  array.check_fills(end - begin);
  return {std::string(member.key), std::move(array), begin, end};
}

// In the order of their bytes. Those that are not wanted go to `unread` instead.
std::vector<HeaderEntry> read_header_entries(const FileBytes& header, std::uint64_t data_size, NarrowTypes narrow,
                                             const WantedTensors& wanted, NamedTensors& unread) {
  const JsonDocument document(header.copy());
  std::vector<HeaderEntry> entries;
  entries.reserve(document.root().members().size());
  MemoryBudget memory;
  for (const Json::Member member : document.root().members()) {
    if (member.key == kSafetensorsMetadata) continue;
    if (wanted && !wanted->contains(std::string(member.key))) {
      unread.emplace(member.key, Tensor());
      continue;
    }
    within([&] { return text("tensor \"{}\"", member.key); },
           [&] {
             entries.push_back(read_header_entry(member, data_size, narrow));
             memory.add(entries.back().array.bytes_in_memory());
           });
  }
  std::sort(entries.begin(), entries.end(),
            [](const HeaderEntry& a, const HeaderEntry& b) { return a.begin < b.begin; });
  const HeaderEntry* previous = nullptr;
  for (const HeaderEntry& entry : entries) {
    if (entry.begin == entry.end) continue;
    if (previous && entry.begin < previous->end) fail("tensors \"{}\" and \"{}\" overlap", previous->name, entry.name);
    previous = &entry;
  }
  return entries;
}

}  // namespace

Contents encode_safetensors(const NamedTensors& tensors, std::map<std::string, std::uint64_t>* offsets) {
  // With the widest elements first and a padded header, every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    const std::size_t a_width = size_of(a.second.dtype()), b_width = size_of(b.second.dtype());
    return a_width != b_width ? a_width > b_width : a.first < b.first;
  });
  std::vector<std::string> entries;
  std::size_t size = 0;
  for (const auto& [name, tensor] : ordered) {
    entries.push_back(text(R"({}: {{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})", json_of(name),
                           stored_type(tensor.dtype()).safetensors, tensor.shape(), size, size + byte_size(tensor)));
    size += byte_size(tensor);
  }
  std::string header = '{' + join(entries) + '}';
  header.append(-header.size() % sizeof(double), ' ');

  const HeaderLength length = header.size();
  Contents file(std::string(reinterpret_cast<const char*>(&length), sizeof length) + header);
  for (const auto& [name, tensor] : ordered) {
    if (offsets) (*offsets)[name] = file.size();
    file.append(elements_of(tensor));
  }
  return file;
}

bool is_safetensors(const FileBytes& file) { return file.part(sizeof(HeaderLength) - 2).starts_with({"\0\0{", 3}); }

NamedTensors decode_safetensors(const FileBytes& file, NarrowTypes narrow, const WantedTensors& wanted,
                                const ReadTensor& read) {
  HeaderLength length = 0;
  if (file.has(0, sizeof length)) std::memcpy(&length, file.part(0, sizeof length).copy().data(), sizeof length);
  if (length == 0 || !file.has(sizeof length, length)) fail("it is cut short, or is not a safetensors file");
  const FileBytes data = file.part(sizeof length + length);
  NamedTensors tensors;
  for (const HeaderEntry& entry :
       read_header_entries(file.part(sizeof length, length), data.size(), narrow, wanted, tensors)) {
    const StoredTensor stored{entry.array, data.part(entry.begin, entry.end - entry.begin)};
    tensors.emplace(entry.name, within([&] { return text("tensor \"{}\"", entry.name); },
                                       [&] { return read ? read(entry.name, stored) : stored.read(); }));
  }
  return tensors;
}

}  // namespace spool::detail
