#include <spool/graph_gradients.hpp>
#include <spool/io.hpp>
#include <spool/modes.hpp>
#include <spool/onnx.hpp>

#include "handles.hpp"

using namespace spool;
using namespace spool::capi;

namespace {

std::vector<Port> parameter_ports(const Graph& graph) {
  std::vector<Port> ports;
  for (const auto& [name, value] : graph.parameters()) {
    ports.push_back({name, value.dtype(), {value.shape().begin(), value.shape().end()}});
  }
  return ports;
}

}  // namespace

spool_graph::spool_graph(Graph graph)
    : value(std::move(graph)), signature(value.inputs(), value.outputs(), parameter_ports(value)) {}

spool_status spool_graph_load(const char* path, spool_graph** out) {
  return make_handle(__func__, out, [&] { return spool_graph(load(path_at(path, "path"))); });
}

spool_status spool_graph_load_onnx(const char* path, spool_graph** out) {
  return make_handle(__func__, out, [&] { return spool_graph(load_onnx(path_at(path, "path"))); });
}

spool_status spool_graph_from_json(const void* json, int64_t json_bytes, const void* side_file, int64_t side_file_bytes,
                                   spool_graph** out) {
  return make_handle(__func__, out, [&] {
    return spool_graph(
        from_json(bytes_at(json, json_bytes, "json"), bytes_at(side_file, side_file_bytes, "side_file")));
  });
}

spool_status spool_graph_from_onnx(const void* model, int64_t model_bytes, const char* const* locations,
                                   const void* const* contents, const int64_t* content_bytes, int64_t files,
                                   spool_graph** out) {
  return make_handle(__func__, out, [&] {
    const std::vector<std::string> names = strings_at(locations, files, "locations");
    const auto starts = array_at(contents, files, "contents");
    const auto sizes = array_at(content_bytes, files, "content_bytes");
    OnnxOptions options;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!options.external_data.emplace(names[i], bytes_at(starts[i], sizes[i], "an item of contents")).second) {
        invalid("the location \"" + names[i] + "\" is given twice");
      }
    }
    return spool_graph(from_onnx(bytes_at(model, model_bytes, "model"), options));
  });
}

void spool_graph_free(spool_graph* graph) { free_handle(__func__, graph); }

spool_status spool_graph_save(const spool_graph* graph, const char* path, uint32_t flags) {
  return guarded(__func__, [&] {
    if (flags > SPOOL_SAVE_SINGLE_FILE) invalid("flags is " + std::to_string(flags) + ", which has an unknown bit");
    save(handle_at(graph, "graph").value, path_at(path, "path"), {.single_file = flags == SPOOL_SAVE_SINGLE_FILE});
  });
}

spool_status spool_graph_save_onnx(const spool_graph* graph, const char* path) {
  return guarded(__func__, [&] { save_onnx(handle_at(graph, "graph").value, path_at(path, "path")); });
}

spool_status spool_graph_port_count(const spool_graph* graph, spool_port_kind kind, int64_t* count) {
  return guarded(__func__,
                 [&] { required(count, "count") = std::ssize(handle_at(graph, "graph").signature.ports(kind)); });
}

spool_status spool_graph_port(const spool_graph* graph, spool_port_kind kind, int64_t index, const spool_port** port) {
  return guarded(__func__,
                 [&] { required(port, "port") = &item_at(handle_at(graph, "graph").signature.ports(kind), index); });
}

spool_status spool_graph_get_parameter(const spool_graph* graph, const char* name, spool_tensor** out) {
  return make_handle(__func__, out, [&] {
    return spool_tensor{.value = handle_at(graph, "graph").value.parameter(string_at(name, "name")).value().clone()};
  });
}

spool_status spool_graph_set_parameter(spool_graph* graph, const char* name, const spool_tensor* value) {
  return guarded(__func__, [&] {
    handle_at(graph, "graph").value.parameter(string_at(name, "name")).assign(handle_at(value, "value").value);
  });
}

spool_status spool_graph_differentiate(const spool_graph* graph, const char* of, const char* const* wrt, int64_t count,
                                       spool_graph** out) {
  return make_handle(__func__, out, [&] {
    return spool_graph(with_gradients(handle_at(graph, "graph").value, of ? of : "", strings_at(wrt, count, "wrt")));
  });
}

spool_status spool_graph_evaluation(const spool_graph* graph, spool_graph** out) {
  return make_handle(__func__, out, [&] { return spool_graph(evaluation_graph(handle_at(graph, "graph").value)); });
}
