spool_layer(onnx USES serialization SOURCES
  export/builder.cpp
  export/save.cpp
  export/windows.cpp
  export/rules/control.cpp
  export/rules/elementwise.cpp
  export/rules/functions.cpp
  export/rules/network.cpp
  export/rules/reduction.cpp
  export/rules/shape.cpp
  import/folder.cpp
  import/import.cpp
  import/load.cpp
  import/node.cpp
  import/rules/arithmetic.cpp
  import/rules/attention.cpp
  import/rules/control.cpp
  import/rules/elementwise.cpp
  import/rules/grids.cpp
  import/rules/indexing.cpp
  import/rules/lists.cpp
  import/rules/network.cpp
  import/rules/norms.cpp
  import/rules/recurrent.cpp
  import/rules/reduction.cpp
  import/rules/resampling.cpp
  import/rules/shape.cpp
  import/rules/signal.cpp
  import/rules/windows.cpp
  import/scope.cpp
  import/weights.cpp
  proto/decode.cpp
  proto/tensors.cpp
  reference.cpp)

# protozero is headers alone, and installs no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(spool_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
