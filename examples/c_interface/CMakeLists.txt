add_executable(decay decay.c)
spool_strict_c(decay)
target_link_libraries(decay PRIVATE spool::spool $<$<BOOL:${UNIX}>:m>)
add_test(NAME example.c COMMAND decay ${CMAKE_CURRENT_SOURCE_DIR}/decay.json trained.json)

# This machine's Python can load neither a library for another machine nor one that needs a sanitizer's runtime.
find_program(SPOOL_PYTHON python3)
if(SPOOL_PYTHON AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME example.ctypes COMMAND ${SPOOL_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/decay.py
                                       $<TARGET_FILE:spool_shared> ${CMAKE_CURRENT_SOURCE_DIR}/decay.json)
endif()
