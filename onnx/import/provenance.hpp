// What spool recorded in a model that it exported: which initializers are parameters, and the spool nodes behind the
// ONNX nodes whose derivatives would differ.
#pragma once

#include <unordered_map>

#include "graph/graph_data.hpp"
#include "json/document.hpp"
#include "proto/model.hpp"

namespace spool::detail::onnx {

class Provenance {
 public:
  /// A graph that gives the values of some of the model's nodes, with the right derivatives.
  struct Source {
    Graph graph;
    Names inputs;
    /// Empty until the graph is applied.
    Vars results = {};
  };
  /// Which result of which source a value of the model is.
  struct Result {
    std::size_t source, index;
  };

  /// Skips a source whose ONNX nodes were edited. Throws if that would lose a derivative that the user chose.
  explicit Provenance(const ModelProto& model);

  bool exists() const { return document_.has_value(); }

  Names weights, undecided;
  std::vector<Source> sources;
  std::unordered_map<std::string_view, Result> results;
  bool skipped_any = false;
  /// Whether the graph had values of half precision, which are then not widened.
  bool has_halves = false;

 private:
  void read(Json record, const GraphProto& graph);

  std::optional<JsonDocument> document_;
};

}  // namespace spool::detail::onnx
