# An application in C. check_installed.sh copies this file and the program's source together.
cmake_minimum_required(VERSION 3.22)
project(c_consumer LANGUAGES C)

find_package(spool 0.1 REQUIRED)
add_executable(decay decay.c)
target_link_libraries(decay PRIVATE spool::spool m)
