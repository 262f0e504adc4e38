# qemu-user has one thread of its own, which shows among the program's.
if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES qemu)
  target_compile_definitions(test_engine PRIVATE SPOOL_UNDER_QEMU)
endif()
