spool_layer(onnx USES serialization SOURCES
  import/folder.cpp
  import/import.cpp
  import/load.cpp
  import/node.cpp
  import/scope.cpp
  proto/decode.cpp
  proto/tensors.cpp)

# protozero is headers alone, and installs no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(spool_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
