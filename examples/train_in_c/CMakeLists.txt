enable_language(C)

spool_program(train_in_c_export export.cpp)
add_custom_command(OUTPUT step.c step.h COMMAND train_in_c_export step.c DEPENDS train_in_c_export)

add_executable(train_in_c device.c ${CMAKE_CURRENT_BINARY_DIR}/step.c)
set_target_properties(train_in_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_include_directories(train_in_c PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(train_in_c PRIVATE m)
add_test(NAME example.train_in_c COMMAND train_in_c)
