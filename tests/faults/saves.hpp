// Every writer of the library, for tests of what all saves promise.
#pragma once

#include "sweep.hpp"

namespace spool::testing {

using Listing = std::map<std::string, std::string>;

inline Listing listing_of(const Scratch& folder) {
  Listing files;
  for (const std::string& name : folder.names()) files[name] = contents(folder / name);
  return files;
}

// Its long output name makes the JSON and the C header large too.
inline Graph model_of_version(int version) {
  const Var w = parameter(noise(version, {1100}), "w");
  return trace([&](const Var& x) { return mean(x) * sum(w); }, {{"x", float64, {"batch"}}},
               {std::string(10'000, static_cast<char>('a' + version))});
}

using Save = std::function<void(const Graph&, const fs::path&)>;

inline std::map<std::string, Save> every_kind_of_save() {
  const auto weights = [](const Graph& graph) { return graph.parameter("w").value(); };
  const Save tensors = [=](const Graph& graph, const fs::path& path) { save_tensors({{"w", weights(graph)}}, path); };
  return {{"model.json", [](const Graph& graph, const fs::path& path) { save(graph, path); }},
          {"single.json", [](const Graph& graph, const fs::path& path) { save(graph, path, {.single_file = true}); }},
          {"checkpoint.json", [](const Graph& graph, const fs::path& path) { Trainer(graph).save_checkpoint(path); }},
          {"weights.safetensors", tensors},
          {"weights.npz", tensors},
          {"weights.npy", [=](const Graph& graph, const fs::path& path) { save_npy(weights(graph), path); }},
          {"model.onnx", [](const Graph& graph, const fs::path& path) { save_onnx(graph, path); }},
          {"model.c", [](const Graph& graph, const fs::path& path) {
             save_c(graph, path, {.sizes = {{"batch", 2}}});
           }}};
}

}  // namespace spool::testing
