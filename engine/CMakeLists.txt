spool_layer(engine SOURCES
  dispatch/finite.cpp
  dispatch/inference.cpp
  dispatch/interpreter.cpp
  dispatch/keys.cpp
  dispatch/operands.cpp
  dispatch/parameters.cpp
  dispatch/placement.cpp
  dispatch/provenance.cpp
  dispatch/run.cpp
  dispatch/var.cpp
  graph/graph.cpp
  graph/graph_data.cpp
  graph/node_order.cpp
  graph/replay.cpp
  graph/trace.cpp
  graph/traced_gradients.cpp
  graph/tracer.cpp
  kernel/builder.cpp
  kernel/dead_code.cpp
  kernel/grid.cpp
  kernel/ir.cpp
  kernel/loops.cpp
  kernel/math.cpp
  kernel/scopes.cpp
  kernel/simplify.cpp
  kernel/value.cpp
  kernel/verify.cpp
  op/attributes.cpp
  op/call.cpp
  op/identity.cpp
  op/op_def.cpp
  op/origin.cpp
  runtime/allocation.cpp
  runtime/buffer_pool.cpp
  runtime/context.cpp
  runtime/parallel.cpp
  runtime/platform_${spool_system}.cpp
  runtime/text.cpp
  tensor/captures.cpp
  tensor/dims.cpp
  tensor/elements.cpp
  tensor/layout.cpp
  tensor/outside_writes.cpp
  tensor/storage.cpp
  tensor/tensor.cpp
  tensor/wrap.cpp
  SMALL_SOURCES
  device/device.cpp
  dispatch/run_on_device.cpp
  graph/uploads.cpp
  kernel/listing.cpp
  op/registry.cpp
  tensor/device_memory.cpp
  tensor/print.cpp)
spool_system_sources(runtime/platform_${spool_system}.cpp)
target_link_libraries(spool_engine PUBLIC fmt::fmt-header-only)
spool_source_option(${spool_O3} tensor/layout.cpp)
if(spool_sanitized)
  # Every test spends most of its time here, so optimising it saves more than it costs.
  target_compile_options(spool_engine PRIVATE -O1)
  set_target_properties(spool_engine PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
