spool_layer(compiler USES autodiff SOURCES
  kernels/control_flow.cpp
  kernels/fused_operators.cpp
  loops/blocks.cpp
  loops/bodies.cpp
  loops/scan_kernel.cpp
  loops/simplify.cpp
  loops/strips.cpp
  passes/patterns.cpp
  passes/specialize.cpp
  plan/compiled_function.cpp
  plan/memory.cpp
  plan/plan.cpp
  plan/program.cpp
  plan/routine.cpp
  schedule/scalar_fusion.cpp
  schedule/scheduler.cpp
  schedule/tile_fusion.cpp)
