# What check.sh needs of each build.
spool_program(test_portable ${CMAKE_CURRENT_LIST_DIR}/portable.cpp)
target_compile_options(test_portable PRIVATE -O0)

# bin/run starts one of this build's programs on the machine that built it.
set(launcher "")
foreach(word IN LISTS CMAKE_CROSSCOMPILING_EMULATOR)
  string(APPEND launcher "'${word}' ")
endforeach()
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/run
     CONTENT "#!/bin/sh\nprogram=$1\nshift\nexec ${launcher}\"$program${CMAKE_EXECUTABLE_SUFFIX}\" \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
