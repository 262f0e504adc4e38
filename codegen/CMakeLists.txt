spool_layer(codegen USES serialization SOURCES
  kernels/algebra.cpp
  kernels/movement.cpp
  kernels/pointwise.cpp
  kernels/procedure.cpp
  kernels/reduction.cpp
  kernels/rows.cpp
  kernels/windows.cpp
  program/block.cpp
  program/control.cpp
  program/save.cpp
  program/unit.cpp
  text/code.cpp
  text/helpers.cpp
  text/spelling.cpp)
