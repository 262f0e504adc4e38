spool_layer(autodiff USES ops SOURCES
  batch/vmap.cpp
  catalogue.cpp
  control/branch.cpp
  control/scan.cpp
  control/subgraphs.cpp
  extend/custom_vjp.cpp
  extend/define_operator.cpp
  forward/jvp.cpp
  jacobian/dense.cpp
  reverse/grad.cpp
  reverse/graph_gradient.cpp
  reverse/recorder.cpp
  reverse/tape.cpp
  reverse/walk.cpp)
include(extras.cmake OPTIONAL)
