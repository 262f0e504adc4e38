#include "format/precheck.hpp"

#include <set>

#include "catalogue.hpp"
#include "files/limits.hpp"
#include "format/format.hpp"
#include "json/key_scan.hpp"

namespace spool::detail {
namespace {

struct NodeSummary {
  std::int64_t nodes = 0;
  std::set<std::string_view> operators;

  // Passes over anything malformed, which the reader reports with its place.
  void add(Json graph, int depth) {
    const std::optional<Json> list = graph.is_object() ? graph.find("nodes") : std::nullopt;
    if (!list || !list->is_array()) return;
    if (depth > kMaxSubgraphDepth)
      fail("subgraphs are nested more than {} deep, which no limit allows", kMaxSubgraphDepth);
    nodes += static_cast<std::int64_t>(list->elements().size());
    for (const Json node : list->elements()) {
      if (!node.is_object()) continue;
      if (const auto op = node.find("op"); op && op->is_string()) operators.insert(op->string());
      if (const auto attrs = node.find("attrs"); attrs && attrs->is_object()) {
        for (const Json::Member attr : attrs->members()) add(attr.value, depth + 1);
      }
    }
  }
};

// Each node has the key "op", so a search for that text bounds their number, far faster than the parser could count.
bool may_have_more_nodes_than(const FileBytes& json, std::uint64_t limit) {
  constexpr std::string_view kShortestNode = R"({"op":"A","inputs":[],"outputs":["a"]})";
  constexpr std::string_view kKey = R"(op")";  // The search would stop at every quote if it began with one.
  constexpr std::uint64_t kChunk = 1 << 16;
  if (json.size() / kShortestNode.size() <= limit) return false;
  std::uint64_t found = 0;
  for (std::uint64_t offset = 0; offset < json.size() && found <= limit; offset += kChunk) {
    const std::string chunk = json.part(offset, kChunk + kKey.size() - 1).copy();
    for (std::size_t at = chunk.find(kKey); at != std::string::npos; at = chunk.find(kKey, at + 1)) ++found;
  }
  return found > limit;
}

void check_operators(std::set<std::string_view> used) {
  constexpr std::size_t kMaxListed = 200;
  std::erase_if(used, [](std::string_view name) { return catalogue().find(name) != nullptr; });
  if (used.empty()) return;
  std::vector<std::string> known;
  for (const OpDef* op : catalogue().all()) known.push_back(op->name);
  std::vector<std::string> unknown;
  for (auto name = used.begin(); name != used.end() && unknown.size() < kMaxListed; ++name) {
    unknown.push_back(text("\"{}\"{}", *name, suggestion(*name, known)));
  }
  if (used.size() > kMaxListed) unknown.push_back(text("and {} more", used.size() - kMaxListed));
  fail("unknown operator{} {}", used.size() == 1 ? "" : "s", join(unknown));
}

void check_format(Json root) {
  if (!root.is_object() || !root.find("format")) {
    fail(R"(this is not a graph file, which is an object with "format": "{}")", kFormatName);
  }
  read_field(root, "format", [](Json format) {
    if (format.string() != kFormatName) format.mismatch(text("\"{}\"", kFormatName));
  });
  // A later version may have other fields, so those come second, unless "version" is the one that is misspelt.
  if (root.find("version")) check_version(root, "the file", kFormatVersion);
  root.allow_only({"format", "version", "metadata", "tensor_file", "inputs", "parameters", "constants", "nodes",
                   "updates", "outputs"});
  root.at("version");
}

}  // namespace

void check_version(Json object, std::string_view what, std::int64_t expected) {
  const std::int64_t version = read_field(object, "version", &Json::integer);
  if (version != expected) {
    fail("{} has version {}, but this spool reads version {}{}", what, version, expected,
         version > expected ? ": it needs a newer spool" : "");
  }
}

void check_node_count(const FileBytes& json) {
  const std::int64_t limit = file_limits().nodes;
  if (!may_have_more_nodes_than(json, limit)) return;
  // The root, "nodes" and a node make three levels, and each subgraph adds four.
  constexpr std::int64_t kNodeDepth = 3, kSubgraphDepth = 4;
  std::int64_t count = 0;
  bool in_nodes = false;
  scan_keys(json.stream(), [&](std::int64_t depth, std::string_view key) {
    if (depth == 1) in_nodes = key == "nodes";
    if (in_nodes && depth % kSubgraphDepth == kNodeDepth && key == "op" && ++count > limit)
      require_within(&FileLimits::nodes, count, "the graph");
  });
}

void precheck_graph(Json root) {
  check_format(root);
  NodeSummary summary;
  summary.add(root, 0);
  require_within(&FileLimits::nodes, summary.nodes, "the graph");
  check_operators(std::move(summary.operators));
}

}  // namespace spool::detail
