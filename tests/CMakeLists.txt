# Each folder becomes one program, test_<folder>. Its extra.cmake, if it has one, can add to that target.
set(skip_status 77)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(instruction_sets neon)  # There "baseline" names the same kernels.
else()
  set(instruction_sets baseline avx2)
  if(SPOOL_AVX512)
    list(APPEND instruction_sets avx512)
  endif()
endif()

# Tests are not optimised, so that they build quickly. The library under test is.
add_library(spool_test_main OBJECT main.cpp)
spool_target_defaults(spool_test_main)
target_compile_options(spool_test_main PUBLIC -O0)
target_compile_definitions(spool_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           PRIVATE SPOOL_SKIP_STATUS=${skip_status})
target_link_libraries(spool_test_main PUBLIC spool::spool doctest::doctest Eigen3::Eigen nlohmann_json::nlohmann_json
                      INTERFACE spool_internals)
target_include_directories(spool_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
foreach(layer engine ops backends autodiff compiler serialization onnx training)
  target_include_directories(spool_test_main PUBLIC ${PROJECT_SOURCE_DIR}/${layer})
endforeach()

spool_precompiled_headers(spool_test_headers <fmt/format.h> <doctest/doctest.h>)
target_compile_options(spool_test_headers PRIVATE -O0)
target_compile_definitions(spool_test_headers PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(spool_test_headers PRIVATE doctest::doctest)

# The operator table, and the cases that run in each Setting. The tests of the CUDA back end use them too.
file(GLOB table_sources CONFIGURE_DEPENDS ops/*.cpp)
list(FILTER table_sources INCLUDE REGEX "/(array|pages|table|rows_.*|setting|windows|(conventions|special_values|sweeps)_test)[.]cpp$")
add_library(spool_table OBJECT ${table_sources})
spool_target_defaults(spool_table)
spool_batch_sources(spool_table)
spool_system_sources(ops/pages.cpp)
target_link_libraries(spool_table PRIVATE spool_test_main)
spool_use_precompiled(spool_test_headers spool_table)

function(spool_test_cholmod target)
  find_path(cholmod_include cholmod.h PATH_SUFFIXES suitesparse NO_CACHE)
  find_library(cholmod_library cholmod NO_CACHE)
  if(cholmod_include AND cholmod_library AND NOT CMAKE_CROSSCOMPILING)
    target_include_directories(${target} SYSTEM PRIVATE ${cholmod_include})
    target_link_libraries(${target} PRIVATE ${cholmod_library})
    target_compile_definitions(${target} PRIVATE SPOOL_TEST_CHOLMOD)
  endif()
endfunction()

# What the sanitizers run: every suite, or those that have cases with "thread" in their names.
add_custom_target(suites)
add_custom_target(threaded_suites)

# Some tests run the spool program or a C compiler through a POSIX shell, which a cross build has no way to do.
# tests/platforms/ checks the program there.
set(has_shell FALSE)
if(UNIX AND NOT CMAKE_CROSSCOMPILING)
  set(has_shell TRUE)
endif()
set(tests_program FALSE)
if(has_shell AND TARGET spool_cli)
  set(tests_program TRUE)
endif()

set(folders engine ops autodiff compiler serialization onnx training capi guest faults devices)
if(has_shell)
  list(APPEND folders codegen)
endif()
find_program(SPOOL_PYTHON python3)
if(SPOOL_PYTHON)
  list(APPEND folders docs)
endif()
if(TARGET spool_ipopt)
  list(APPEND folders ipopt)
endif()
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/conformance\\.cpp$")  # It is a program of its own.
  list(REMOVE_ITEM sources ${table_sources})
  # A file that is named for a system runs only there.
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "_posix\\.cpp$")
  else()
    list(FILTER sources EXCLUDE REGEX "_windows\\.cpp$")
  endif()
  if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    list(FILTER sources EXCLUDE REGEX "_linux\\.cpp$")
  endif()
  if(NOT sources)
    continue()
  endif()
  spool_program(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE spool_test_main)
  spool_use_precompiled(spool_test_headers test_${folder})
  if(folder MATCHES "^(ops|compiler)$")
    foreach(isa ${instruction_sets})
      add_test(NAME ${folder}.${isa} COMMAND test_${folder})
      set_tests_properties(${folder}.${isa} PROPERTIES ENVIRONMENT SPOOL_ISA=${isa} LABELS ${isa}
                           SKIP_RETURN_CODE ${skip_status})
    endforeach()
  else()
    add_test(NAME ${folder} COMMAND test_${folder})
  endif()
  add_dependencies(suites test_${folder})
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread" AND NOT folder MATCHES "^(onnx|codegen|docs)$")
    if(folder MATCHES "^(capi|faults)$")  # They replace operator new, which that runtime defines in a C++ link.
      set_target_properties(test_${folder} PROPERTIES LINKER_LANGUAGE C)
    endif()
    add_dependencies(threaded_suites test_${folder})
    add_test(NAME threads.${folder} COMMAND test_${folder} --test-case=*thread*)
    set_tests_properties(threads.${folder} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endif()
  include(${CMAKE_CURRENT_SOURCE_DIR}/${folder}/extra.cmake OPTIONAL)
endforeach()

foreach(isa avx2 avx512)
  if(TARGET spool_${isa})
    add_test(NAME symbols.${isa}
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DSPACE=${isa} "-DOBJECTS=$<TARGET_OBJECTS:spool_${isa}>"
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/support/check_symbols.cmake)
  endif()
endforeach()

add_test(NAME layers
         COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DNM=${CMAKE_NM}
                 "-DLAYERS=$<TARGET_PROPERTY:spool,SPOOL_LAYERS>"
                 "-DOBJECTS=$<GENEX_EVAL:$<TARGET_PROPERTY:spool,SPOOL_OBJECTS>>"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/support/check_layers.cmake)

add_test(NAME portable_headers
         COMMAND ${CMAKE_COMMAND} "-DFOLDERS=$<TARGET_PROPERTY:spool,SPOOL_HEADER_FOLDERS>"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/support/check_portable_headers.cmake)

include(cluster/cluster.cmake)
include(processors/processors.cmake)
include(package/package.cmake)
include(platforms/platforms.cmake)
if(SPOOL_CUDA)
  include(cuda/cuda.cmake)
endif()
