# The settings that the project's own targets share. None of them reaches a program that links spool.

# These three optimise a release build. So that a host's default is not slow, they also optimise a build that
# has no type, unless its flags choose a level.
set(spool_is_release $<CONFIG:Release>)
if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  set(spool_is_release $<OR:$<CONFIG:Release>,$<CONFIG:>>)
endif()
set(spool_O2 $<${spool_is_release}:-O2>)
set(spool_O3 $<${spool_is_release}:-O3>)
set(spool_Os $<${spool_is_release}:-Os>)

# Outside the vector kernels, only loops are worth aligning.
set(spool_unpadded "$<$<CXX_COMPILER_ID:GNU>:-fno-align-functions;-fno-align-jumps>")

# Under a sanitizer the engine, the kernels and Eigen get -O1: any more is slow to compile, and any less is slow to run.
string(REGEX MATCH "-fsanitize" spool_sanitized "${CMAKE_CXX_FLAGS}")

# Which of the sources that call the operating system are built.
set(spool_system posix)
if(WIN32)
  set(spool_system windows)
endif()

function(spool_target_defaults target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${SPOOL_WARNINGS_AS_ERRORS}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)  # It misfires inside std::string.
  endif()
  if(WIN32)
    target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
    # A batch of sources can have more sections than a plain object file holds.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wa,-mbig-obj>)
  endif()
endfunction()

# For the project's C sources, which keep to the standard.
function(spool_strict_c target)
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -pedantic $<$<BOOL:${SPOOL_WARNINGS_AS_ERRORS}>:-Werror>)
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

# For sources that include <windows.h> there, whose macros would reach the rest of a batch.
function(spool_system_sources)
  if(WIN32)
    spool_compile_alone(${ARGN})
  endif()
endfunction()

# Gives sources a flag of their own, which precompiled headers would not match.
function(spool_source_option option)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS ${option})
  set_source_files_properties(${ARGN} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()

function(spool_eigen_sources)
  spool_compile_alone(${ARGN})
  if(spool_sanitized)
    spool_source_option(-O1 ${ARGN})
  endif()
endfunction()

# A target that only precompiles cmake/precompiled.hpp and any further headers. Give it the flags of the targets that
# will use it.
function(spool_precompiled_headers target)
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  spool_target_defaults(${target})
  target_link_libraries(${target} PRIVATE fmt::fmt-header-only)
  target_precompile_headers(${target} PRIVATE ${spool_SOURCE_DIR}/cmake/precompiled.hpp ${ARGN})
endfunction()

function(spool_use_precompiled headers)
  if(SPOOL_PRECOMPILE_HEADERS)
    foreach(target IN LISTS ARGN)
      target_precompile_headers(${target} REUSE_FROM ${headers})
    endforeach()
  endif()
endfunction()

# The library's files are renamed "<spool>/…", which is how errors tell its source lines from the user's.
function(spool_library_flags target)
  # The same objects serve the static library and the shared one.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE $<$<NOT:$<BOOL:${WIN32}>>:-fno-semantic-interposition>
                         -ffunction-sections -fdata-sections)
  # GCC would make each function's unlikely paths a second function, with unwind tables of its own.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition>)
  # A switch that misses an element type would miscompute, so that is an error in every build: see spool/dtype.hpp.
  target_compile_options(${target} PRIVATE -Werror=switch)
  target_include_directories(${target} PRIVATE ${spool_SOURCE_DIR}/engine/include)
  # A linker keeps one copy of each template, and a host's may be of another version or for other instructions. Under
  # these names the library's copies are its own.
  target_compile_definitions(${target} PRIVATE Eigen=spool_eigen fmt=spool_fmt nlohmann=spool_json
                                               protozero=spool_protozero $<${spool_is_release}:NDEBUG>)
  target_compile_options(${target} PRIVATE "-fmacro-prefix-map=${spool_SOURCE_DIR}=<spool>" -fno-math-errno)
  if(APPLE)
    target_compile_definitions(${target} PRIVATE _REENTRANT)  # Without it, <math.h> has no lgamma_r.
  endif()
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # Scalar code rounds each product, as it does on x86-64, whose baseline has no fused multiply-add.
    target_compile_options(${target} PRIVATE -ffp-contract=off)
  endif()
endfunction()

function(spool_layer_headers)
  foreach(level O2 Os)
    spool_precompiled_headers(spool_${level}_headers)  # Not fmt, which few of the library's sources read.
    spool_library_flags(spool_${level}_headers)
    target_compile_options(spool_${level}_headers PRIVATE ${spool_${level}} ${spool_unpadded})
  endforeach()
endfunction()

# Objects that go into the library.
function(spool_objects target)
  add_library(${target} OBJECT ${ARGN})
  spool_target_defaults(${target})
  spool_library_flags(${target})
  target_sources(spool PRIVATE $<TARGET_OBJECTS:${target}>)
  set_property(TARGET spool APPEND PROPERTY SPOOL_OBJECTS $<TARGET_OBJECTS:${target}>)
endfunction()

# Gives users the current folder's include/.
function(spool_public_headers)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/include)
  if(IS_DIRECTORY ${folder})
    target_include_directories(spool PUBLIC $<BUILD_INTERFACE:${folder}>)
    set_property(TARGET spool APPEND PROPERTY SPOOL_HEADER_FOLDERS ${folder}/)
  endif()
endfunction()

# Inline functions in the headers tie a program to the library's layouts, so every minor version has its own soname.
function(spool_soname target)
  set_target_properties(${target} PROPERTIES VERSION ${spool_VERSION}
                                             SOVERSION ${spool_VERSION_MAJOR}.${spool_VERSION_MINOR})
endfunction()

set(spool_drop_unused_code -Wl,--gc-sections)
if(APPLE)
  set(spool_drop_unused_code -Wl,-dead_strip)
endif()

# Some of a layer's objects, at one level of optimisation.
function(spool_layer_objects target level)
  spool_objects(${target} ${ARGN})
  spool_batch_sources(${target})
  spool_use_precompiled(spool_${level}_headers ${target})
  target_compile_options(${target} PRIVATE ${spool_${level}} ${spool_unpadded})
endfunction()

# spool_layer(NAME [USES layer…] [SOURCES …] [SMALL_SOURCES …]) compiles the current folder as spool_NAME. It can include
# its own headers and those of the layers that it stands on, and no others. Layers are added lowest first.
#
# SMALL_SOURCES are optimised for size, which suits code that only builds or translates graphs. -O3 would only lengthen
# the build of the others: the loops that gain from it ask for it.
function(spool_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "USES;SOURCES;SMALL_SOURCES")
  file(RELATIVE_PATH folder ${spool_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TARGET spool APPEND PROPERTY SPOOL_LAYERS ${folder})
  if(NOT ARG_SOURCES)
    spool_layer_objects(spool_${name} Os ${ARG_SMALL_SOURCES})
  else()
    spool_layer_objects(spool_${name} O2 ${ARG_SOURCES})
  endif()
  if(ARG_SOURCES AND ARG_SMALL_SOURCES)
    spool_layer_objects(spool_${name}_small Os ${ARG_SMALL_SOURCES})
    target_link_libraries(spool_${name}_small PRIVATE spool_${name})
  endif()
  target_include_directories(spool_${name} PUBLIC include ${CMAKE_CURRENT_SOURCE_DIR})
  spool_public_headers()
  foreach(layer IN LISTS ARG_USES)
    target_link_libraries(spool_${name} PUBLIC spool_${layer})
  endforeach()
endfunction()

function(spool_program target)
  add_executable(${target} ${ARGN})
  spool_target_defaults(${target})
  target_link_libraries(${target} PRIVATE spool::spool)
  get_target_property(sources ${target} SOURCES)
  if(sources MATCHES ";")
    spool_batch_sources(${target})
  endif()
  if(WIN32)
    target_link_libraries(${target} PRIVATE spool_manifest)
    if(MINGW AND NOT BUILD_SHARED_LIBS)
      target_link_options(${target} PRIVATE -static)  # It then needs none of the compiler's DLLs.
    endif()
  endif()
endfunction()
