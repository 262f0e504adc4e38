target_include_directories(test_faults PRIVATE ${PROJECT_SOURCE_DIR}/bench)
if(tests_program)
  add_dependencies(test_faults spool_cli)
  target_compile_definitions(test_faults PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>")
endif()
target_sources(test_faults PRIVATE ${PROJECT_SOURCE_DIR}/tests/devices/fake.cpp)
# Its operator new must stay out of sight of the calls that it serves, or GCC pairs free() with new.
spool_compile_alone(${CMAKE_CURRENT_LIST_DIR}/heap.cpp)
