#include "restore/dynamo_records.hpp"

namespace spool::detail::onnx {
namespace {

// Its value reads like `['w', 'val_3']`.
constexpr std::string_view kFoldedFromKey = "pkg.onnxscript.optimizer.folded_from";

// Calls `visit(before, quoted)` for each text in single quotes.
template <class Visit>
void for_each_quoted(const Entries& metadata, std::string_view key, const Visit& visit) {
  const auto entry = metadata.find(key);
  for (std::string_view rest = entry == metadata.end() ? std::string_view() : entry->second;;) {
    const std::size_t open = rest.find('\''), close = rest.find('\'', open + 1);
    if (close == std::string_view::npos) return;
    visit(rest.substr(0, open), rest.substr(open + 1, close - open - 1));
    rest.remove_prefix(close + 1);
  }
}

std::string_view after(std::string_view words, std::string_view mark) {
  const std::size_t at = words.find(mark);
  return at == std::string_view::npos ? std::string_view() : words.substr(at + mark.size());
}

std::string_view until(std::string_view words, std::string_view ends) {
  return words.substr(0, words.find_first_of(ends));
}

}  // namespace

DynamoRecords::DynamoRecords(const GraphProto& graph) {
  if (!graph.metadata.contains(kSignatureKey)) return;
  for_each_quoted(graph.metadata, kSignatureKey, [&](std::string_view before, std::string_view name) {
    tensors.emplace(name, before.ends_with(": PARAMETER target="));
    placeholders.emplace(until(before.substr(before.rfind('\n') + 1), ":"), name);
  });
  for (const ValueProto& value : graph.values) {
    for_each_quoted(value.metadata, kFoldedFromKey,
                    [&](std::string_view, std::string_view source) { folded[value.name].push_back(source); });
  }
}

std::string_view DynamoRecords::folded_parameter(std::string_view value) const {
  if (!folded.contains(value)) return {};
  for (const std::string_view source : folded.at(value)) {
    if (is_parameter(source)) return source;
  }
  return {};
}

FxCall::FxCall(std::string_view record) : function(until(after(record, "target=torch.ops.aten."), ".")) {
  const std::string_view list = after(record, "(args = (");
  int depth = 0;
  for (std::size_t at = 0, start = 0; at < list.size() && depth >= 0; ++at) {
    const char letter = list[at];
    if (letter == '%') values.push_back(until(list.substr(at + 1), ",)]%"));
    if (letter == '(' || letter == '[') ++depth;
    if (letter == ')' || letter == ']') --depth;
    if (depth < 0 || (depth == 0 && letter == ',')) {
      if (at > start) arguments.push_back(list.substr(start, at - start));
      start = at + 2;
    }
  }
}

}  // namespace spool::detail::onnx
