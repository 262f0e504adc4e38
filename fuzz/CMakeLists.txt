# With SPOOL_FUZZ this makes the program spool_fuzz. In any other build the targets join test_ops, to replay their seeds.

function(spool_fuzz_objects target)
  add_library(${target} OBJECT ${ARGN})
  spool_target_defaults(${target})
  spool_batch_sources(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_compile_definitions(${target} PRIVATE SPOOL_PROJECT="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE spool::spool spool::protozero spool::zlib doctest::doctest
                                          nlohmann_json::nlohmann_json)
  foreach(folder engine ops autodiff compiler serialization tests)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/${folder})
  endforeach()
endfunction()

set(checks exercise.cpp scratch.cpp targets.cpp)
set(generators mutate_json.cpp mutate_protobuf.cpp onnx_seeds.cpp seeds.cpp)

if(NOT SPOOL_FUZZ)
  spool_fuzz_objects(spool_fuzz_replay ${checks} ${generators} replay_test.cpp)
  set_target_properties(spool_fuzz_replay PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(test_ops PRIVATE spool_fuzz_replay)
  add_test(NAME fuzz.seeds COMMAND test_ops --no-skip --test-suite=fuzz)
  spool_fuzz_objects(spool_fuzz_entry libfuzzer.cpp)  # Nothing links it, but it must still compile.
  return()
endif()

# Only the library's coverage is to guide the search, and what makes the cases need only be quick.
file(GLOB table ../tests/ops/rows_*.cpp ../tests/ops/array.cpp ../tests/ops/table.cpp ../tests/ops/windows.cpp)
spool_fuzz_objects(spool_fuzz_checks ${checks} libfuzzer.cpp)
spool_fuzz_objects(spool_fuzz_generators ${generators} ${table})
target_compile_options(spool_fuzz_checks PRIVATE -fno-sanitize=fuzzer-no-link -Qunused-arguments)
target_compile_options(spool_fuzz_generators PRIVATE -fno-sanitize=all -ffunction-sections -w)
target_compile_definitions(spool_fuzz_generators PRIVATE DOCTEST_CONFIG_DISABLE)
spool_source_option(-O1 mutate_json.cpp mutate_protobuf.cpp)

# A linker keeps the first copy of each template, which must be the library's, since that has the sanitizers.
add_executable(spool_fuzz $<TARGET_GENEX_EVAL:spool,$<TARGET_PROPERTY:spool,SPOOL_OBJECTS>>)
target_link_libraries(spool_fuzz PRIVATE spool_fuzz_checks spool_fuzz_generators ${spool_zlib_link})
target_link_options(spool_fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(spool_fuzz PRIVATE ${spool_drop_unused_code})  # The table's uses of doctest, which is not linked.
