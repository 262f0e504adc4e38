# An application outside the checkout. consumer.sh copies this folder and the other programs' sources together.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(SPOOL_URL)
  include(FetchContent)
  FetchContent_Declare(spool GIT_REPOSITORY ${SPOOL_URL} GIT_TAG main)
  FetchContent_MakeAvailable(spool)
else()
  find_package(spool 0.1 REQUIRED)
endif()

add_executable(readme readme.cpp)
target_link_libraries(readme PRIVATE spool::spool)

add_executable(jacobian jacobian.cpp)
target_link_libraries(jacobian PRIVATE spool::spool)

add_executable(fashion_mnist fashion_mnist/main.cpp)
target_link_libraries(fashion_mnist PRIVATE spool::spool)

add_executable(cluster cluster.cpp)
target_link_libraries(cluster PRIVATE spool::mpi)

if(TARGET spool::ipopt)
  add_executable(constrained constrained.cpp)
  target_link_libraries(constrained PRIVATE spool::ipopt)
endif()
