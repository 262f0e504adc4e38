// A graph's input values from files, and its results as JSON.
#include <spool/io.hpp>
#include <unordered_map>

#include "files/files.hpp"
#include "files/zip.hpp"
#include "graph/replay.hpp"
#include "json/writing.hpp"
#include "tensors/conversion.hpp"
#include "tensors/json_tensor.hpp"
#include "tensors/safetensors.hpp"

namespace spool {

using namespace detail;

std::vector<Tensor> load_inputs(const Graph& graph, const InputFiles& files) {
  const std::vector<Port> ports = graph.inputs();
  std::vector<std::string> names;
  std::unordered_map<std::string_view, std::size_t> positions;
  for (const Port& port : ports) {
    positions[port.name] = names.size();
    names.push_back(port.name);
  }
  std::vector<Tensor> inputs(ports.size());
  const auto feed = [&](std::string_view name, const auto& read) {
    if (!positions.contains(name)) {
      fail("the graph has no input \"{}\"{}; it takes {}", name, suggestion(name, names),
           names.empty() ? "none" : join(names));
    }
    const std::size_t i = positions.at(name);
    if (inputs[i].defined()) fail("input \"{}\" is given twice", name);
    inputs[i] = within(text("input \"{}\"", name), [&] { return read(ports[i]); });
  };

  std::vector<std::string> sources;
  for (const std::filesystem::path& path : files.json) {
    sources.push_back(path.string());
    const std::string source = read_file(path);
    within(path.string(), [&] {
      if (is_zip(FileBytes(source)) || is_safetensors(FileBytes(source))) {
        for (const auto& given : tensors_from_bytes(source))
          feed(given.first, [&](const Port& port) { return adapted(given.second, port.dtype); });
        return;
      }
      const JsonDocument document(source);
      if (!document.root().is_object()) document.root().mismatch("an object with a value for each input's name");
      for (const Json::Member member : document.root().members()) {
        feed(member.key, [&](const Port& port) { return read_argument(member.value, port); });
      }
    });
  }
  for (const auto& array : files.arrays) {
    sources.push_back(array.second.string());
    feed(array.first, [&](const Port& port) {
      const Tensor given = load_npy(array.second);
      return within(sources.back(), [&] { return adapted(given, port.dtype); });
    });
  }

  std::vector<std::string> missing;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!inputs[i].defined()) missing.push_back(text("\"{}\" ({})", names[i], describe(ports[i])));
  }
  if (!missing.empty()) {
    fail("no value for input{} {}{}: use --inputs FILE.json or NAME=FILE.npy", missing.size() == 1 ? "" : "s",
         join(missing), sources.empty() ? "" : " in " + join(sources));
  }
  within(join(sources), [&] { check_arguments(data_of(graph), Vars(inputs.begin(), inputs.end())); });
  return inputs;
}

void write_results(const NamedResults& results, const std::function<void(std::string_view)>& write) {
  constexpr std::int64_t kElementsPerPiece = 4096;
  std::string out = "{";
  for (const auto& result : results) {
    const Tensor tensor = result.second.to(Device()).contiguous();
    append_json(out += &result == results.data() ? "\n  " : ",\n  ", result.first);
    append_type(out += ": {", tensor);
    out += ", \"data\": [";
    for (std::int64_t begin = 0; begin < tensor.size(); begin += kElementsPerPiece) {
      append_elements(out, tensor, begin, std::min(begin + kElementsPerPiece, tensor.size()));
      write(out);
      out.clear();
    }
    out += "]}";
  }
  write(out + "\n}\n");
}

}  // namespace spool
