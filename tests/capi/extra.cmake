target_compile_definitions(test_capi PRIVATE SPOOL_RELEASE="${spool_VERSION}")

add_library(capi_binary_interface OBJECT ${CMAKE_CURRENT_LIST_DIR}/binary_interface.c)
spool_strict_c(capi_binary_interface)
target_compile_options(capi_binary_interface PRIVATE -Werror)
target_link_libraries(capi_binary_interface PRIVATE spool::spool)
add_dependencies(test_capi capi_binary_interface)
