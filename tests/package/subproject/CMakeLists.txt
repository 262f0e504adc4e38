# A host with no version and no build type. Configuring it fails if add_subdirectory(spool) changes it.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

get_cmake_property(cache_before CACHE_VARIABLES)
set(flags_before "${CMAKE_CXX_FLAGS}")
add_subdirectory(../../.. spool)

# What remains is spool's own options, and where find_package() found things.
get_cmake_property(added CACHE_VARIABLES)
list(REMOVE_ITEM added ${cache_before})
list(FILTER added EXCLUDE REGEX "^(SPOOL|spool|ZLIB|MPI|MPIEXEC|FETCHCONTENT|PKG_CONFIG|FIND_PACKAGE|CMAKE_HAVE)_|_DIR$")
list(FILTER added EXCLUDE REGEX "^(_|pkgcfg_|PC_|THREADS_|GIT_EXECUTABLE$)")
if(added OR CMAKE_BUILD_TYPE OR NOT "${CMAKE_CXX_FLAGS}" STREQUAL "${flags_before}")
  message(FATAL_ERROR "spool changed the host's flags or build type, or added to its cache: ${added}")
endif()

enable_testing()
file(CONFIGURE OUTPUT host.cpp CONTENT "int main() {}\n")
add_executable(host ${PROJECT_BINARY_DIR}/host.cpp)
target_link_libraries(host PRIVATE spool::spool)
