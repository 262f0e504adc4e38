# Compiles each of kernels/*.cu to a fatbin, and puts those in the library as runtime/embedded.hpp declares.
set(SPOOL_CUDA_ARCHITECTURES "" CACHE STRING "The GPUs to compile for, as in CMAKE_CUDA_ARCHITECTURES. Empty for all")
set(SPOOL_NVCC_FLAGS "" CACHE STRING "Further options for nvcc")

# A product is rounded before it is added, as in scalar code on the CPU.
separate_arguments(nvcc_flags UNIX_COMMAND "${SPOOL_NVCC_FLAGS}")
list(PREPEND nvcc_flags --fatbin -std=c++20 --fmad=false -Xfatbin=-compress-all -DSPOOL_DEVICE_CODE
     -I${CMAKE_CURRENT_SOURCE_DIR})
# Kernels share the operators' definitions, and constexpr functions such as convert().
list(APPEND nvcc_flags --expt-relaxed-constexpr)
foreach(folder engine engine/include ops ops/include)
  list(APPEND nvcc_flags -I${PROJECT_SOURCE_DIR}/${folder})
endforeach()
if(SPOOL_WARNINGS_AS_ERRORS)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()

# A driver refuses PTX from a toolkit that is newer than itself, so every current GPU gets machine code. That serves the
# later GPUs of its major version too, except on Tegra. The PTX is for the oldest architecture, and so serves any other.
set(architectures ${SPOOL_CUDA_ARCHITECTURES})
if(NOT architectures)
  set(architectures 80 90-real 100-real 120-real)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(APPEND architectures 87-real 110-real 121-real)
  endif()
endif()

set(numbers "")
foreach(architecture IN LISTS architectures)
  if(NOT architecture MATCHES "^([0-9]+)(-real|-virtual)?$")
    message(FATAL_ERROR "SPOOL_CUDA_ARCHITECTURES has \"${architecture}\", but takes such as 90, 90-real or 90-virtual")
  endif()
  set(number ${CMAKE_MATCH_1})
  list(APPEND numbers ${number})
  if(NOT CMAKE_MATCH_2 STREQUAL -virtual)
    list(APPEND nvcc_flags -gencode=arch=compute_${number},code=sm_${number})
  endif()
  if(NOT CMAKE_MATCH_2 STREQUAL -real)
    list(APPEND nvcc_flags -gencode=arch=compute_${number},code=compute_${number})
  endif()
endforeach()
list(SORT numbers COMPARE NATURAL)
list(GET numbers 0 oldest_architecture)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
set(fatbins "")
set(embeddings "")
set(images "")
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
  add_custom_command(OUTPUT ${fatbin} DEPENDS ${kernel} DEPFILE ${fatbin}.d VERBATIM
                     COMMAND ${SPOOL_NVCC} ${nvcc_flags} -MD -MF ${fatbin}.d -MT ${fatbin} ${kernel} -o ${fatbin}
                     COMMENT "Compiling GPU kernels ${name}.cu")
  list(APPEND fatbins ${fatbin})
  string(APPEND embeddings "SPOOL_EMBED(spool_fatbin_${name}, \"${fatbin}\")\n")
  string(APPEND images "spool_fatbin_${name}, ")
endforeach()

set(kernel_header ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernel.hpp)
configure_file(runtime/embedded.cpp.in embedded.cpp @ONLY)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
# A target of its own, so that the host's code does not wait for nvcc.
spool_objects(spool_cuda_kernels ${embedded})
target_include_directories(spool_cuda_kernels PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${fatbins};${kernel_header}")
