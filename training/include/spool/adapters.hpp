// Fine-tuning a graph without changing its weights. docs/fine-tuning.md is the manual.
#pragma once

#include <filesystem>
#include <optional>
#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool {

/// `graph(arguments)`, with `values` in place of the parameters of those names, so that gradients reach the values.
/// Each has its parameter's type and shape. The call neither reads nor updates a parameter that is replaced.
Vars call_with(const Graph& graph, const std::map<std::string, Var>& values, const Vars& arguments);

/// Options of Lora.
struct LoraOptions {
  /// The names of the matrices that get adapters, where * matches anything. Other parameters that match are ignored.
  std::vector<std::string> matrices = {};
  /// The inner size of each adapter, which must be positive.
  std::int64_t rank = 8;
  /// An adapter is scaled by alpha / rank. Defaults to the rank.
  std::optional<double> alpha = {};
  /// Parameters that train in full beside the adapters, such as a new head. All others are frozen.
  std::vector<std::string> train = {};
  /// Decides the adapters' first values.
  std::int64_t seed = 0;
};

namespace detail {
struct LoraState;
}

/// Low-rank adapters (LoRA): each chosen layer adds alpha / rank · B · A · x to its product with x.
///
/// The matrix "name.weight" gets the parameters "name.lora_A.weight", which is [rank, inputs], and
/// "name.lora_B.weight", which is [outputs, rank] and starts at zero. This is a handle, so copies share them.
class Lora {
 public:
  /// Shares the weights of `base`, and copies none. They may be narrow. Throws if a pattern matches no matrix.
  Lora(const Graph& base, const LoraOptions& options);

  /// The base graph with the adapters. No gradient reaches its frozen parameters.
  const Graph& graph() const;
  /// Another graph of the same model with these adapters, such as one that decodes with a KV cache. Matrices are
  /// matched by name.
  Graph adapt(const Graph& other) const;

  /// What an optimiser should get: the adapters, and what LoraOptions::train names.
  std::map<std::string, Var> parameters() const;

  /// LoraOptions::alpha, or the rank if that was not given.
  double alpha() const;

  /// Writes parameters(), any running statistics, and alpha() as "lora_alpha", as save_tensors() does.
  void save(const std::filesystem::path& path) const;
  /// Reads such a file. Throws and changes nothing if it lacks one of parameters(), has what graph() does not, or has
  /// another alpha.
  void load(const std::filesystem::path& path) const;

  /// Adds each adapter to its matrix, and sets B to zero. The base graph then computes what graph() does. Throws and
  /// changes nothing if a matrix is narrow.
  void merge() const;

 private:
  std::shared_ptr<const detail::LoraState> state_;
};

}  // namespace spool
SPOOL_API_END
