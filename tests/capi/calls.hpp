// Shorthand for calling the C interface.
#pragma once

#include <spool/spool.h>

#include "serialization/scratch.hpp"

namespace spool::testing {

using Int64s = std::vector<std::int64_t>;

inline Verdict succeeds(spool_status status) {
  return {status == SPOOL_OK ? "" : fmt::format("status {}: {}", status, spool_last_error())};
}

inline Verdict gives(spool_status status, spool_status expected, const std::string& phrase) {
  if (status != expected) return {fmt::format("status {}, and not {}: {}", status, expected, spool_last_error())};
  return contains(spool_last_error(), phrase);
}

inline Verdict is_invalid(spool_status status, const std::string& phrase) {
  return gives(status, SPOOL_INVALID_ARGUMENT, phrase);
}

inline Verdict is_refused(spool_status status, const std::string& phrase) { return gives(status, SPOOL_ERROR, phrase); }

/// Owns a handle, and stands in for it.
template <class T, void (*Free)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Owned() { Free(handle_); }

  operator T*() const { return handle_; }
  /// An array of this one handle.
  T* const* list() const { return &handle_; }
  /// Frees the handle, and gives the place for another.
  T** out() {
    Free(std::exchange(handle_, nullptr));
    return &handle_;
  }

 private:
  T* handle_ = nullptr;
};

using CTensor = Owned<spool_tensor, spool_tensor_free>;
using CGraph = Owned<spool_graph, spool_graph_free>;
using CPlan = Owned<spool_plan, spool_plan_free>;
using CWorkspace = Owned<spool_workspace, spool_workspace_free>;
using COptions = Owned<spool_options, spool_options_free>;
using CTrainer = Owned<spool_trainer, spool_trainer_free>;

inline CTensor c_floats(const std::vector<float>& values, const Int64s& shape) {
  CTensor tensor;
  REQUIRE(succeeds(spool_tensor_create(SPOOL_FLOAT32, shape.data(), shape.size(), values.data(),
                                       values.size() * sizeof(float), tensor.out())));
  return tensor;
}

inline CTensor c_zeros(const Int64s& shape, spool_dtype dtype = SPOOL_FLOAT32) {
  CTensor tensor;
  REQUIRE(succeeds(spool_tensor_create(dtype, shape.data(), shape.size(), nullptr, 0, tensor.out())));
  return tensor;
}

inline std::vector<float> floats_in(const spool_tensor* tensor) {
  void* data = nullptr;
  std::int64_t count = 0;
  REQUIRE(succeeds(spool_tensor_data(tensor, SPOOL_FLOAT32, &data, &count)));
  return {static_cast<float*>(data), static_cast<float*>(data) + count};
}

inline CGraph c_graph(const std::string& json) {
  CGraph graph;
  REQUIRE(succeeds(spool_graph_from_json(json.data(), json.size(), nullptr, 0, graph.out())));
  return graph;
}

inline std::vector<float> parameter_in(const spool_graph* graph, const char* name) {
  CTensor value;
  REQUIRE(succeeds(spool_graph_get_parameter(graph, name, value.out())));
  return floats_in(value);
}

inline CPlan plan_for_batch(const spool_graph* graph, std::int64_t batch) {
  const char* name = "batch";
  CPlan plan;
  REQUIRE(succeeds(spool_compile(graph, &name, &batch, 1, plan.out())));
  return plan;
}

inline CWorkspace workspace_for(const spool_plan* plan) {
  CWorkspace workspace;
  REQUIRE(succeeds(spool_workspace_create(plan, workspace.out())));
  return workspace;
}

/// For example "x 1 [batch=-1, 3]", where 1 is the type.
inline std::string port_text(const spool_port& port) {
  std::string sizes;
  for (int axis = 0; axis < port.rank; ++axis) {
    const char* name = port.size_names[axis];
    sizes += fmt::format("{}{}{}", axis ? ", " : "", name ? name + std::string("=") : "", port.shape[axis]);
  }
  return fmt::format("{} {} [{}]", port.name, port.dtype, sizes);
}

/// For kExample, whose loss is then 12.5, with the gradient [1, 1, 2] for w.
inline const std::vector<float> kExampleInput = {1, -2, 1, 0, 2, -1};

}  // namespace spool::testing
