# cmake -DNM=… -DOBJECTS=a.o;b.o -DSHARED=libspool.so -P check_library.cmake
cmake_minimum_required(VERSION 3.22)

# The mangled names that nm lists with one of these types.
function(symbols result types)
  execute_process(COMMAND ${NM} -g --defined-only -P ${ARGN} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" lines "${listing}")
  list(FILTER lines INCLUDE REGEX "^[^ ]+ ${types} ")
  list(TRANSFORM lines REPLACE " .*" "")
  if(NOT lines)
    message(FATAL_ERROR "nm found no symbol in ${ARGN}")
  endif()
  set(${result} ${lines} PARENT_SCOPE)
endfunction()

function(expect_none problem)
  if(ARGN)
    list(JOIN ARGN "\n" names)
    message(SEND_ERROR "${problem}:\n${names}")
  endif()
endfunction()

symbols(foreign . ${OBJECTS})
list(FILTER foreign INCLUDE REGEX "[^0-9](5Eigen|3fmt|8nlohmann|9protozero)")
expect_none("these could merge with a host's copies" ${foreign})

symbols(exported . -D ${SHARED})
symbols(public T ${OBJECTS})
list(FILTER public INCLUDE REGEX "^(_ZNK?5spool|spool_)")
list(FILTER public EXCLUDE REGEX "^_ZNK?5spool(6detail|4capi)")
symbols(instances W ${OBJECTS})
list(FILTER instances INCLUDE REGEX "^_ZN5spool6scalarI")
list(APPEND public ${instances} _ZTIN5spool5ErrorE _ZN5spool6detail15cursor_variableE)
list(REMOVE_ITEM public ${exported})
expect_none("these are public but hidden: does their header have SPOOL_API_BEGIN?" ${public})

list(FILTER exported INCLUDE REGEX "spool_(eigen|fmt|json|protozero)|^_ZN?K?St|^_ZN5spool6detail(7contextE|10substitute)")
expect_none("these are private but exported" ${exported})
