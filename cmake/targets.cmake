# The settings that the project's own targets share. None of them reaches a program that links spool.

function(spool_target_defaults target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${SPOOL_WARNINGS_AS_ERRORS}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)  # It misfires inside std::string.
  endif()
endfunction()

# Most of a source's compile time goes on the standard headers and their templates, which a batch shares. Batches are
# runs of the source list. A source with flags of its own stays out of them.
function(spool_batch_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SPOOL_BATCH_SOURCES} UNITY_BUILD_BATCH_SIZE 7)
endfunction()

# For sources that are slow enough to hold up a batch.
function(spool_compile_alone)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Objects that go into the library. Their files are renamed "<spool>/…", which is how errors tell the library's
# source lines from the user's.
function(spool_objects target)
  add_library(${target} OBJECT ${ARGN})
  spool_target_defaults(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE "${BUILD_SHARED_LIBS}")
  target_compile_options(${target} PRIVATE "-fmacro-prefix-map=${spool_SOURCE_DIR}=<spool>" -fno-math-errno)
  target_sources(spool PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# spool_layer(NAME [USES layer] SOURCES …) compiles the current folder as spool_NAME. It can include its own
# headers and those of the layers that it stands on, and no others.
function(spool_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "USES" "SOURCES")
  spool_objects(spool_${name} ${ARG_SOURCES})
  spool_batch_sources(spool_${name})
  # -O3 would only lengthen the build: the loops that gain from it ask for it.
  target_compile_options(spool_${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  target_include_directories(spool_${name} PUBLIC include ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(spool PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
  if(ARG_USES)
    target_link_libraries(spool_${name} PUBLIC spool_${ARG_USES})
  endif()
endfunction()

function(spool_program target)
  add_executable(${target} ${ARGN})
  spool_target_defaults(${target})
  target_link_libraries(${target} PRIVATE spool::spool)
  get_target_property(sources ${target} SOURCES)
  if(sources MATCHES ";")
    spool_batch_sources(${target})
  endif()
endfunction()
