file(GLOB system_sources CONFIGURE_DEPENDS files/${spool_system}/*.cpp)
spool_layer(serialization USES compiler SOURCES
  ${system_sources}
  files/compression.cpp
  files/contents.cpp
  files/file_bytes.cpp
  format/reader.cpp
  format/wiring.cpp
  format/writer.cpp
  json/document.cpp
  json/parser.cpp
  json/writing.cpp
  tables/numerals.cpp
  tables/profile.cpp
  tables/records.cpp
  tables/rows.cpp
  tables/sheet.cpp
  tables/table.cpp
  tensors/conversion.cpp
  tensors/json_tensor.cpp
  tensors/raw_array.cpp
  text/encoding.cpp
  text/numbers.cpp
  SMALL_SOURCES
  files/files.cpp
  files/limits.cpp
  files/saving.cpp
  files/zip.cpp
  format/attribute_text.cpp
  format/file_pair.cpp
  format/graph_files.cpp
  format/precheck.cpp
  format/side_file_names.cpp
  tables/column_sums.cpp
  tables/totals.cpp
  tensors/idx.cpp
  tensors/inputs_and_results.cpp
  tensors/npy.cpp
  tensors/safetensors.cpp
  tensors/tensor_files.cpp
  text/names.cpp
  views/dot.cpp
  views/reference.cpp
  views/summary.cpp)
# As for the libraries in spool_library_flags.
spool_source_option(-Dfast_float=spool_fast_float text/numbers.cpp)
spool_system_sources(${system_sources})
target_link_libraries(spool_serialization PRIVATE spool::fast_float nlohmann_json::nlohmann_json spool::zlib)
target_link_libraries(spool_serialization_small PRIVATE spool::zlib)
