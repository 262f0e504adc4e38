# cmake -DFOLDERS=a/include;b/include -P check_portable_headers.cmake
#
# Fails if a public header uses an extension of GCC or a header of POSIX. Those belong in spool/detail/compiler.h.
cmake_minimum_required(VERSION 3.22)

set(extensions "__builtin_|__attribute__|gnu::|clang::|__int128|__restrict|__PRETTY|_Pragma|#pragma (GCC|clang)")
set(posix "<unistd|<sys/|<pthread|[^_a-z]ssize_t|[^_A-Z]M_PI")
list(TRANSFORM FOLDERS APPEND /*.h*)
file(GLOB_RECURSE headers ${FOLDERS})
list(FILTER headers EXCLUDE REGEX "/detail/compiler[.]h$")
if(NOT headers)
  message(FATAL_ERROR "no header matches ${FOLDERS}")
endif()
foreach(header IN LISTS headers)
  file(STRINGS ${header} lines REGEX "${extensions}|${posix}" ENCODING UTF-8)
  if(lines)
    message(SEND_ERROR "MSVC would refuse ${header}: ${lines}")
  endif()
endforeach()
