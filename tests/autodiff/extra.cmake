spool_compile_alone(autodiff/eigen.cpp autodiff/eigen_sparse.cpp autodiff/eigen_traced.cpp)
# After a precompiled header, GCC 12 reads the intrinsics as if it were optimising, and then rejects Eigen's prefetch.
set_source_files_properties(autodiff/eigen.cpp autodiff/eigen_traced.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(MINGW)
  # Unoptimised, its templates have more names than an object file for Windows can hold.
  spool_source_option(-O1 autodiff/eigen.cpp)
endif()

if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME autodiff.eigen_refusals
           COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DCOMPILER_ID=${CMAKE_CXX_COMPILER_ID}
                   "-DINCLUDES=$<TARGET_PROPERTY:test_autodiff,INCLUDE_DIRECTORIES>"
                   -DSOURCE=${CMAKE_CURRENT_BINARY_DIR}/eigen_refusals.cpp
                   -P ${CMAKE_CURRENT_LIST_DIR}/eigen_refusals.cmake)
endif()
