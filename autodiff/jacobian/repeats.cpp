#include "jacobian/repeats.hpp"

#include <numeric>

#include "core/builtins.hpp"
#include "dispatch/inference.hpp"
#include "jacobian/index_sets.hpp"
#include "runtime/hash_index.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

// A smaller value is more likely to be the state of one iteration than the data of them all.
constexpr std::int64_t kMinSourceElements = 32;
// A larger node gains nothing from a batch, and the gradient of a shared input would be as large for each member.
constexpr std::int64_t kMaxRepeatedElements = 1024;

// Unlike mix_hash(), it does not let the hashes of deep expressions cancel.
std::uint64_t scrambled(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t hash = (seed ^ (seed >> 31)) * 0x9e3779b97f4a7c15U + value;
  hash = (hash ^ (hash >> 29)) * 0xbf58476d1ce4e5b9U;
  return hash ^ (hash >> 32);
}

std::uint64_t hash_of_type(const Tensor& type) {
  return std::accumulate(type.shape().begin(), type.shape().end(), scrambled(1, static_cast<int>(type.dtype())),
                         scrambled);
}

class RepeatFinder {
 public:
  explicit RepeatFinder(const GraphData& graph)
      : graph_(graph), found_{std::vector<Tensor>(graph.values.size()), std::vector<Piece>(graph.values.size())} {}

  Repeats run() && {
    find_constants_and_pieces();
    std::vector<std::uint64_t> hashes;
    for (const std::uint32_t n : computing_) hashes.push_back(hash_of_operation(n));
    add_inputs(hashes);
    add_readers(hashes);
    add_inputs(hashes);
    const std::vector<std::uint32_t> classes = numbered(hashes);
    for (std::size_t k = 0; k < classes.size(); ++k) {
      if (classes[k] == found_.classes.size()) found_.classes.emplace_back();
      found_.classes[classes[k]].push_back(computing_[k]);
    }
    return std::move(found_);
  }

 private:
  bool is_constant(ValueId id) const { return found_.constants[id].defined(); }
  bool is_piece(ValueId id) const { return found_.pieces[id].positions.defined(); }

  // Whether it copies elements of its first input from positions that are known.
  bool only_moves(const Node& node) const {
    if (node.inputs.empty() || !(node.op->structure.moved.has(0) || is_builtin<"Split">(*node.op))) return false;
    for (std::size_t i = 1; i < node.inputs.size(); ++i) {
      if (node.op->typed.has(i) || !is_constant(node.inputs[i])) return false;
    }
    return node.op->is_differentiable() && is_known(graph_.type(node.inputs[0]).shape()) &&
           graph_.type(node.first_output).size() <= kMaxRepeatedElements;
  }

  void find_constants_and_pieces() {
    std::vector<std::uint32_t> cuts(graph_.values.size());
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      const Tensor known = known_elements(graph_.type(id));
      if (graph_.is_constant(id) || (known.defined() && !has_symbols(known))) found_.constants[id] = known;
    }
    for (const Node& node : graph_.nodes) {
      if (only_moves(node)) cuts[node.inputs[0]] += node.outputs;
    }

    std::unordered_map<ValueId, Tensor> all_positions;
    for (std::uint32_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      if (node.outputs == 1 && is_constant(node.first_output)) continue;
      const auto is_source = [&](ValueId id) {
        return cuts[id] >= kMinRepeats && graph_.type(id).size() >= kMinSourceElements;
      };
      if (!only_moves(node) || !(is_piece(node.inputs[0]) || is_source(node.inputs[0]))) {
        computing_.push_back(n);
        continue;
      }
      const ValueId whole = node.inputs[0];
      const auto [entry, added] = all_positions.try_emplace(is_piece(whole) ? found_.pieces[whole].source : whole);
      if (added) entry->second = flat_positions(graph_.type(whole).shape());
      Vars inputs = {is_piece(whole) ? found_.pieces[whole].positions : entry->second};
      for (const ValueId input : std::span(node.inputs).subspan(1)) inputs.emplace_back(found_.constants[input]);
      ValueId output = node.first_output;
      for (const Var& positions : node.op->apply_all(inputs, node.attrs, node.outputs))
        found_.pieces[output++] = {entry->first, tensor_of(positions)};
    }
  }

  // Of all that members must share, apart from where their inputs come from.
  std::uint64_t hash_of_operation(std::uint32_t n) const {
    const Node& node = graph_.nodes[n];
    const auto is_small = [&](ValueId id) {
      return is_known(graph_.type(id).shape()) && graph_.type(id).size() <= kMaxRepeatedElements;
    };
    if (!(node.op->batch || node.op->lower) || !std::ranges::all_of(node.inputs, is_small) ||
        !is_small(node.first_output))
      return scrambled(2, n);

    std::uint64_t hash = scrambled(std::hash<const OpDef*>()(node.op), node.outputs);
    for (const Attr& attr : node.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      hash = scrambled(hash, subgraph ? hash_of(**subgraph) : hash_of(Attrs{attr}));
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      hash = scrambled(hash, hash_of_type(graph_.type(input)));
      if (node.op->shape_values.has(i))
        hash = scrambled(hash, is_constant(input) ? hash_of_elements(found_.constants[input]) : input);
    }
    return hash;
  }

  void add_inputs(std::vector<std::uint64_t>& hashes) const {
    std::vector<std::uint64_t> of_values(graph_.values.size());
    for (const ValueId input : graph_.inputs) of_values[input] = scrambled(3, input);
    for (std::size_t k = 0; k < computing_.size(); ++k) {
      const Node& node = graph_.nodes[computing_[k]];
      for (const ValueId input : node.inputs) {
        const std::uint64_t own = is_piece(input) ? ~of_values[found_.pieces[input].source] : of_values[input];
        hashes[k] = scrambled(hashes[k], is_constant(input) ? 0 : own);
      }
      for (std::uint32_t j = 0; j < node.outputs; ++j) of_values[node.first_output + j] = scrambled(hashes[k], j);
    }
  }

  // A rare reader is left out, since it collects the iterations' results or treats a boundary. So is the number of
  // readers of each kind, which differs between the vertices of a mesh.
  void add_readers(std::vector<std::uint64_t>& hashes) const {
    const std::vector<std::uint32_t> classes = numbered(hashes);
    std::vector<std::uint32_t> sizes(classes.size());
    for (const std::uint32_t own : classes) ++sizes[own];
    std::vector<SmallVector<std::uint64_t, 2>> readers(graph_.values.size());
    for (std::size_t k = computing_.size(); k-- > 0;) {
      const Node& node = graph_.nodes[computing_[k]];
      for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
        std::sort(readers[id].begin(), readers[id].end());
        hashes[k] = std::accumulate(readers[id].begin(), std::unique(readers[id].begin(), readers[id].end()),
                                    scrambled(hashes[k], 4), scrambled);
      }
      for (std::size_t i = 0; i < node.inputs.size() && sizes[classes[k]] >= kMinRepeats; ++i)
        readers[node.inputs[i]].push_back(scrambled(hashes[k], i));
    }
  }

  // Equal numbers for equal hashes, from 0 up in the order in which they first appear.
  static std::vector<std::uint32_t> numbered(const std::vector<std::uint64_t>& hashes) {
    HashIndex index;
    std::vector<std::uint64_t> distinct;
    std::vector<std::uint32_t> numbers;
    for (const std::uint64_t hash : hashes) {
      const auto earlier = index.find(hash, [&](std::uint32_t i) { return distinct[i] == hash; });
      numbers.push_back(earlier.value_or(distinct.size()));
      if (earlier) continue;
      index.add(hash, distinct.size());
      distinct.push_back(hash);
    }
    return numbers;
  }

  const GraphData& graph_;
  Repeats found_;
  /// The nodes that give neither constants nor pieces.
  std::vector<std::uint32_t> computing_;
};

}  // namespace

Repeats find_repeats(const GraphData& graph) { return RepeatFinder(graph).run(); }

}  // namespace spool::detail
