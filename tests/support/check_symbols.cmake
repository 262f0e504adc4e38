# cmake -DNM=… -DSPACE=avx2 -DOBJECTS=a.o;b.o -P check_symbols.cmake
#
# The linker keeps one copy of a weak symbol. If it kept one that was compiled for AVX, the baseline path would
# crash on an older processor. So every symbol that these objects define has to carry their namespace.
cmake_minimum_required(VERSION 3.22)

execute_process(COMMAND ${NM} -g --defined-only -P ${OBJECTS} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(LENGTH ${SPACE} length)
string(REPLACE "\n" ";" lines "${listing}")
list(FILTER lines EXCLUDE REGEX ":$|^$")
if(NOT lines)
  message(FATAL_ERROR "nm found no symbol in ${OBJECTS}")
endif()
# The last two are data that the compiler adds for exceptions and for AddressSanitizer.
list(FILTER lines EXCLUDE REGEX "${length}${SPACE}|^DW\\.ref\\.|^___asan_")
if(lines)
  list(JOIN lines "\n" strays)
  message(FATAL_ERROR "symbols outside namespace ${SPACE}:\n${strays}")
endif()
