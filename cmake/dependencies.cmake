# Each dependency is the host project's target if it has one, else the installed copy, else a pinned download.
# A download's own CMake files are not run: they would add options, targets and install rules to the host's.

# spool_fetch(NAME URL COMMIT) sets NAME_folder to the sources.
function(spool_fetch name url commit)
  if(NOT SPOOL_FETCH_MISSING)
    message(FATAL_ERROR "spool needs ${name}. Install it, or set SPOOL_FETCH_MISSING=ON to fetch it from ${url}")
  endif()
  message(STATUS "spool: ${name} is not installed, so it comes from ${url}")
  include(FetchContent)
  FetchContent_Declare(spool_${name} GIT_REPOSITORY ${url} GIT_TAG ${commit} GIT_SUBMODULES "" SOURCE_SUBDIR unused)
  FetchContent_MakeAvailable(spool_${name})
  set(${name}_folder ${spool_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# An imported target is visible only below this folder, and its headers raise no warnings.
function(spool_headers target folder)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder})
endfunction()

# Sets RESULT to the flags that link a library by name and not by path, so that a program linked with -static gets the
# static one.
function(spool_link_by_name result name path)
  set(flags -l${name})
  cmake_path(GET path PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    list(PREPEND flags -L${folder})
  endif()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)

if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 QUIET NO_MODULE)
endif()
if(NOT TARGET Eigen3::Eigen)
  spool_fetch(eigen https://gitlab.com/libeigen/eigen.git bc3b39870ecb690a623a3f49149a358b95c5781d)  # 5.0.1
  spool_headers(Eigen3::Eigen ${eigen_folder})
endif()

set(fmt_folder "")
if(NOT TARGET fmt::fmt-header-only)
  find_package(fmt QUIET)
endif()
if(NOT TARGET fmt::fmt-header-only)
  spool_fetch(fmt https://github.com/fmtlib/fmt.git 1be298e1bd68957e4cd352e1f676f00e07dcfb57)  # 12.2.0
  spool_headers(fmt::fmt-header-only ${fmt_folder}/include)
  target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  spool_fetch(json https://github.com/nlohmann/json.git 9cca280a4d0ccf0c08f47a99aa71d1b0e52f8d03)  # 3.11.3
  spool_headers(nlohmann_json::nlohmann_json ${json_folder}/include)
endif()

# protozero installs no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp NO_CACHE)
if(NOT PROTOZERO_INCLUDE_DIR)
  spool_fetch(protozero https://github.com/mapbox/protozero.git af2f6e274e0a873a00e34d8c9ab99fca76898047)  # 1.8.2
  set(PROTOZERO_INCLUDE_DIR ${protozero_folder}/include)
endif()
spool_headers(spool::protozero ${PROTOZERO_INCLUDE_DIR})

find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h NO_CACHE)
if(NOT FAST_FLOAT_INCLUDE_DIR)
  spool_fetch(fast_float https://github.com/fastfloat/fast_float.git 8234a896236a6c98ee66cf214b31ca15e24579ca)  # 8.2.9
  set(FAST_FLOAT_INCLUDE_DIR ${fast_float_folder}/include)
endif()
spool_headers(spool::fast_float ${FAST_FLOAT_INCLUDE_DIR})

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  spool_headers(spool::zlib "${ZLIB_INCLUDE_DIRS}")
  list(GET ZLIB_LIBRARIES -1 zlib_library)
  spool_link_by_name(spool_zlib_link z ${zlib_library})
else()
  spool_fetch(zlib https://github.com/madler/zlib.git 51b7f2abdade71cd9bb0e7a373ef2610ec6f9daf)  # 1.3.1
  enable_language(C)
  spool_headers(spool::zlib ${zlib_folder})
  target_compile_definitions(spool::zlib INTERFACE Z_PREFIX)  # A host may link a zlib of its own.
  set(spool_zlib_link "")
  set(zlib_sources adler32 crc32 deflate inffast inflate inftrees trees zutil)
  if(SPOOL_BUILD_TESTS OR SPOOL_FUZZ)
    list(APPEND zlib_sources gzclose gzlib gzread gzwrite)
  endif()
  list(TRANSFORM zlib_sources REPLACE ".+" "${zlib_folder}/\\0.c")
  add_library(spool_zlib OBJECT ${zlib_sources})
  target_link_libraries(spool_zlib PRIVATE spool::zlib)
  target_compile_definitions(spool_zlib PRIVATE $<$<BOOL:${UNIX}>:HAVE_UNISTD_H>)
  target_compile_options(spool_zlib PRIVATE ${spool_O2})
  set_target_properties(spool_zlib PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
endif()

# asmjit makes no releases and keeps changing its interface, so an installed copy serves only if it is of this version.
find_path(ASMJIT_INCLUDE_DIR asmjit/arm/a64assembler.h NO_CACHE)
find_library(asmjit_library asmjit NO_CACHE)
if(ASMJIT_INCLUDE_DIR AND asmjit_library)
  file(STRINGS ${ASMJIT_INCLUDE_DIR}/asmjit/core/api-config.h asmjit_fits REGEX "ASMJIT_LIBRARY_VERSION 0x010900")
endif()
if(asmjit_fits)
  spool_headers(spool::asmjit ${ASMJIT_INCLUDE_DIR})
  target_compile_definitions(spool::asmjit INTERFACE ASMJIT_STATIC)
  spool_link_by_name(spool_asmjit_link asmjit ${asmjit_library})
else()
  spool_fetch(asmjit https://github.com/asmjit/asmjit.git 5b5b0b38775938df4d3779604ff1db60b9a9dcbf)  # 1.9.0
  spool_headers(spool::asmjit ${asmjit_folder}/src)
  # The namespace keeps it apart from a copy that a host links. Only the assemblers are used.
  target_compile_definitions(spool::asmjit INTERFACE ASMJIT_STATIC ASMJIT_ABI_NAMESPACE=spool_copy ASMJIT_NO_BUILDER
                                                     ASMJIT_NO_COMPILER ASMJIT_NO_LOGGING ASMJIT_NO_VALIDATION)
  set(spool_asmjit_link "")
  file(GLOB_RECURSE asmjit_sources ${asmjit_folder}/src/asmjit/*.cpp)
  add_library(spool_asmjit OBJECT ${asmjit_sources})
  target_link_libraries(spool_asmjit PRIVATE spool::asmjit)
  target_compile_options(spool_asmjit PRIVATE ${spool_O2} -ffunction-sections -fdata-sections)
  set_target_properties(spool_asmjit PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endif()

if(SPOOL_BUILD_PROGRAMS)
  if(NOT TARGET CLI11::CLI11)
    find_package(CLI11 QUIET)
  endif()
  if(NOT TARGET CLI11::CLI11)
    spool_fetch(cli11 https://github.com/CLIUtils/CLI11.git cbd58a3696887b34c70949aef21a71735a0c2ad5)  # 2.7.2
    spool_headers(CLI11::CLI11 ${cli11_folder}/include)
  endif()
endif()

if(SPOOL_BUILD_TESTS OR SPOOL_FUZZ)
  if(NOT TARGET doctest::doctest)
    find_package(doctest QUIET)
  endif()
  if(NOT TARGET doctest::doctest)
    spool_fetch(doctest https://github.com/doctest/doctest.git 6804767ee637789db8a5cb281381cae98dc36906)  # 2.5.2
    spool_headers(doctest::doctest ${doctest_folder})
  endif()
endif()
