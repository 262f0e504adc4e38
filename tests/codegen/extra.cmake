add_test(NAME codegen.table COMMAND test_ops --no-skip --test-suite=c)

if(tests_program)
  add_dependencies(test_codegen spool_cli)
  target_compile_definitions(test_codegen PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>")
endif()

find_program(SPOOL_CORTEX_M_COMPILER arm-none-eabi-gcc)
if(SPOOL_CORTEX_M_COMPILER)
  add_test(NAME codegen.cortex_m4 COMMAND test_codegen --no-skip --test-suite=cortex-m4)
endif()

# It calls the system's compilers, which must not find the headers of another standard library.
set_property(TEST codegen APPEND PROPERTY ENVIRONMENT CPLUS_INCLUDE_PATH=)
