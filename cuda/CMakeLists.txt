# The GPU back end. The library links nothing of NVIDIA's: it needs the toolkit's headers and nvcc to be built, and
# loads the rest when a GPU is first used.
if(NOT SPOOL_CUDA)
  spool_layer(cuda USES backends SOURCES absent.cpp devices.cpp)
  return()
endif()

include(toolkit.cmake)
include(kernels.cmake)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp rules/*.cpp libraries/*.cpp fusion/*.cpp)
spool_layer(cuda USES backends SOURCES accelerator.cpp devices.cpp ${sources})
target_link_libraries(spool_cuda PUBLIC spool::cuda_headers)
target_include_directories(spool_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT generated/toolkit.hpp @ONLY CONTENT [[
#pragma once

#define SPOOL_CUDA_LIBRARY_FOLDER R"path(@SPOOL_CUDA_LIBRARY_FOLDER@)path"
#define SPOOL_CUDA_OLDEST_ARCHITECTURE @oldest_architecture@
]])
