# spool as its users get it: installed, as a subproject, and beside their own libraries.
set(folder ${CMAKE_CURRENT_LIST_DIR})
if(CMAKE_CROSSCOMPILING OR NOT CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  return()
endif()

if(NOT BUILD_SHARED_LIBS)
  set_target_properties(spool_shared PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()
add_test(NAME package.symbols
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<GENEX_EVAL:$<TARGET_PROPERTY:spool,SPOOL_OBJECTS>>"
                 -DSHARED=$<TARGET_FILE:spool::shared> -P ${folder}/check_library.cmake)

# The scripts below build this outside the checkout. As a target it is also linted.
spool_program(test_consumer EXCLUDE_FROM_ALL ${folder}/consumer/jacobian.cpp)

if(TARGET spool_avx2)
  # Unoptimised, it inlines nothing, and so defines every template that could be merged.
  spool_program(test_wide_host ${folder}/wide_host.cpp)
  target_compile_options(test_wide_host PRIVATE -O0 -mavx2 -mfma)
  target_compile_definitions(test_wide_host PRIVATE SPOOL_SKIP_STATUS=${skip_status})
  target_link_libraries(test_wide_host PRIVATE Eigen3::Eigen)
  add_test(NAME package.wide_host COMMAND test_wide_host)
  set_tests_properties(package.wide_host PROPERTIES SKIP_RETURN_CODE ${skip_status})
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME package.subproject COMMAND ${folder}/check_subproject.sh)
  set(scripts package.subproject)
  if(SPOOL_INSTALL AND SPOOL_FASHION_MNIST)
    add_test(NAME package.installed COMMAND ${folder}/check_installed.sh ${PROJECT_BINARY_DIR} ${SPOOL_FASHION_MNIST})
    set_tests_properties(package.installed PROPERTIES RUN_SERIAL ON)
    list(APPEND scripts package.installed)
  endif()
  set_tests_properties(${scripts} PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS}")
endif()
