# The right kernels are chosen, and work, on processors other than the one that runs the build.
spool_program(test_processors ${CMAKE_CURRENT_LIST_DIR}/workout.cpp)
target_link_libraries(test_processors PRIVATE spool_test_main)

# The command runs with SPOOL_ISA set to `forced`, and must find itself on the kernels named `expected`.
function(spool_processor_test name forced expected)
  add_test(NAME processors.${name} COMMAND ${ARGN})
  set_tests_properties(processors.${name} PROPERTIES ENVIRONMENT "SPOOL_ISA=${forced};EXPECTED_ISA=${expected}")
endfunction()

if(TARGET spool_avx2)
  # Nehalem has no AVX. A build with flags of its own may ask for more, or hold a sanitizer, which qemu cannot run.
  find_program(SPOOL_QEMU_X86_64 qemu-x86_64)
  if(SPOOL_QEMU_X86_64 AND NOT WIN32 AND NOT CMAKE_CXX_FLAGS MATCHES "-march|-mavx|-fsanitize")
    spool_processor_test(nehalem "" baseline ${SPOOL_QEMU_X86_64} -cpu Nehalem $<TARGET_FILE:test_processors>)
  endif()
elseif(instruction_sets STREQUAL neon)
  spool_processor_test(neon "" neon test_processors)
  spool_processor_test(baseline baseline baseline test_processors)
endif()
