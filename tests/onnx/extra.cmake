# `./dev onnx` runs this on the cases of the onnx package.
spool_program(onnx_conformance ${CMAKE_CURRENT_LIST_DIR}/conformance.cpp)
target_compile_options(onnx_conformance PRIVATE -O0)
target_link_libraries(onnx_conformance PRIVATE spool_internals)
target_include_directories(onnx_conformance PRIVATE $<TARGET_PROPERTY:spool_onnx,INTERFACE_INCLUDE_DIRECTORIES>)

target_link_libraries(test_onnx PRIVATE spool::protozero)
if(tests_program)
  add_dependencies(test_onnx spool_cli)
  target_compile_definitions(test_onnx PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>"
                             SPOOL_ONNX_REFERENCE="${PROJECT_SOURCE_DIR}/docs/onnx-operators.md")
endif()
