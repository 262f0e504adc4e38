spool_layer(engine SOURCES
  device/device.cpp
  device/memory.cpp
  device/placement.cpp
  device/run_on_device.cpp
  dispatch/context.cpp
  dispatch/finite.cpp
  dispatch/interpreter.cpp
  dispatch/keys.cpp
  dispatch/operands.cpp
  dispatch/parameters.cpp
  dispatch/provenance.cpp
  dispatch/run.cpp
  dispatch/var.cpp
  graph/captures.cpp
  graph/graph.cpp
  graph/graph_data.cpp
  graph/replay.cpp
  graph/traced_gradients.cpp
  graph/tracer.cpp
  graph/uploads.cpp
  op/attributes.cpp
  op/call.cpp
  op/inference.cpp
  op/op_def.cpp
  op/registry.cpp
  runtime/allocation.cpp
  runtime/buffer_pool.cpp
  runtime/parallel.cpp
  runtime/platform.cpp
  runtime/text.cpp
  tensor/dims.cpp
  tensor/elements.cpp
  tensor/layout.cpp
  tensor/outside_writes.cpp
  tensor/print.cpp
  tensor/storage.cpp
  tensor/tensor.cpp
  tensor/wrap.cpp)
target_link_libraries(spool_engine PUBLIC fmt::fmt-header-only)
spool_source_option(${spool_O3} tensor/layout.cpp)
if(spool_sanitized)
  # Every test spends most of its time here, so optimising it saves more than it costs.
  target_compile_options(spool_engine PRIVATE -O1)
  set_target_properties(spool_engine PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
