set(operator_reference ${PROJECT_SOURCE_DIR}/docs/operators.md)

target_compile_definitions(test_serialization PRIVATE SPOOL_FIXTURES="${CMAKE_CURRENT_LIST_DIR}/fixtures")
if(tests_program)
  add_dependencies(test_serialization spool_cli)
  target_link_libraries(test_serialization PRIVATE spool_reports)
  target_compile_definitions(test_serialization PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>"
                             SPOOL_OPERATOR_REFERENCE="${operator_reference}")
endif()

spool_system_sources(${CMAKE_CURRENT_LIST_DIR}/files_windows.cpp)

# A shared library cannot be linked in statically, and neither can a sanitizer's runtime.
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  spool_program(test_load_only ${CMAKE_CURRENT_LIST_DIR}/static/load_only.cpp)
  target_link_options(test_load_only PRIVATE -static)
  add_test(NAME serialization.static COMMAND test_load_only ${operator_reference})
endif()
