spool_layer(serialization USES compiler SOURCES
  files/files.cpp
  format/attribute_text.cpp
  format/graph_files.cpp
  format/reader.cpp
  format/wiring.cpp
  format/writer.cpp
  json/document.cpp
  json/parser.cpp
  json/writing.cpp
  tensors/json_tensor.cpp
  tensors/npy.cpp
  tensors/program_io.cpp
  tensors/safetensors.cpp
  views/dot.cpp
  views/reference.cpp
  views/summary.cpp)
target_link_libraries(spool_serialization PRIVATE nlohmann_json::nlohmann_json)
