# The tests of the CUDA back end. They run on the simulator, and again on a GPU where there is one.
set(spool_simulator_folder ${PROJECT_BINARY_DIR}/simulator)
add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/simulator)

file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
spool_program(test_cuda ${sources})
target_link_libraries(test_cuda PRIVATE spool_test_main spool_table spool::cuda_headers ${CMAKE_DL_LIBS})
target_include_directories(test_cuda PRIVATE ${PROJECT_SOURCE_DIR}/cuda ${PROJECT_SOURCE_DIR}/bench)
spool_use_precompiled(spool_test_headers test_cuda)
add_dependencies(test_cuda simulator)
add_dependencies(suites test_cuda)
if(TARGET spool_cli)
  add_dependencies(test_cuda spool_cli)
  target_compile_definitions(test_cuda PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>")
endif()

# Its descriptors need no GPU.
find_file(SPOOL_REAL_CUDNN libcudnn_cnn.so.9 HINTS ${SPOOL_CUDA_LIBRARY_FOLDER} ${SPOOL_CUDNN_INCLUDE_DIR}/../lib
          PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64 REQUIRED)
mark_as_advanced(SPOOL_REAL_CUDNN)
target_compile_definitions(test_cuda PRIVATE SPOOL_REAL_CUDNN="${SPOOL_REAL_CUDNN}")

# That case alone takes the simulator 20 s, and kernels.cpp has a shorter one.
add_test(NAME cuda.simulated COMMAND test_cuda "--test-case-exclude=long float32 sums stay accurate along*")
set_tests_properties(cuda.simulated PROPERTIES LABELS cuda
                     ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${spool_simulator_folder})

if(TARGET spool_cli)
  add_test(NAME cuda.start COMMAND ${CMAKE_CURRENT_LIST_DIR}/start.sh $<TARGET_FILE:spool_cli> ${spool_simulator_folder}
                                   ${SPOOL_CUDA_LIBRARY_FOLDER})
  set_tests_properties(cuda.start PROPERTIES LABELS cuda)
endif()

find_program(SPOOL_PYTHON python3 REQUIRED)
add_test(NAME cuda.nvrtc
         COMMAND ${SPOOL_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/real_nvrtc.py $<TARGET_FILE:test_cuda> ${spool_simulator_folder}
                 ${SPOOL_CUDA_LIBRARY_FOLDER}/libnvrtc.so ${PROJECT_SOURCE_DIR}/../shared/cases/graphs.jsonl)
set_tests_properties(cuda.nvrtc PROPERTIES LABELS cuda)

# A program of its own, since test_cuda does not start without a driver.
spool_program(test_cuda_toolkit ${CMAKE_CURRENT_LIST_DIR}/toolkit/nvrtc.cpp)
target_link_libraries(test_cuda_toolkit PRIVATE spool_test_main spool::cuda_headers)
target_include_directories(test_cuda_toolkit PRIVATE ${PROJECT_SOURCE_DIR}/cuda)
add_dependencies(test_cuda test_cuda_toolkit)
add_test(NAME cuda.toolkit COMMAND ${CMAKE_CURRENT_LIST_DIR}/unlisted.sh $<TARGET_FILE:test_cuda_toolkit>)
set_tests_properties(cuda.toolkit PROPERTIES LABELS cuda)

add_test(NAME cuda.gpu COMMAND test_cuda)
set_tests_properties(cuda.gpu PROPERTIES LABELS cuda ENVIRONMENT SPOOL_TEST_REAL_GPU=1 SKIP_RETURN_CODE ${skip_status})
target_compile_definitions(test_cuda PRIVATE SPOOL_SKIP_STATUS=${skip_status})
