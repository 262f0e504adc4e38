# The blocks are written while configuring, so that the linter finds them too. The test fails if one is left out.
set(write_blocks ${SPOOL_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/blocks.py ${CMAKE_CURRENT_BINARY_DIR}/blocks)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} ${sources})
execute_process(COMMAND ${write_blocks} OUTPUT_QUIET)
add_test(NAME docs.blocks COMMAND ${write_blocks})

target_sources(test_docs PRIVATE ${PROJECT_SOURCE_DIR}/tests/devices/fake.cpp)
target_include_directories(test_docs PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/blocks)
target_link_libraries(test_docs PRIVATE spool::mpi)
spool_compile_alone(${CMAKE_CURRENT_LIST_DIR}/with_eigen.cpp)
# As for the tests of autodiff/eigen.cpp.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/with_eigen.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(TARGET spool_ipopt)
  target_link_libraries(test_docs PRIVATE spool::ipopt)
  target_compile_definitions(test_docs PRIVATE SPOOL_TEST_IPOPT)
endif()
spool_test_cholmod(test_docs)
