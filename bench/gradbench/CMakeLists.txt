spool_program(spool-gradbench
  ba.cpp
  det.cpp
  eval.cpp
  gmm.cpp
  hello.cpp
  kmeans.cpp
  llsq.cpp
  lse.cpp
  lstm.cpp
  main.cpp
  modules.cpp
  ode.cpp
  particle.cpp
  saddle.cpp)
target_link_libraries(spool-gradbench PRIVATE nlohmann_json::nlohmann_json)

if(SPOOL_BUILD_TESTS)
  add_test(NAME gradbench_protocol COMMAND ${CMAKE_COMMAND} -DTOOL=$<TARGET_FILE:spool-gradbench> -P
                                           ${CMAKE_CURRENT_SOURCE_DIR}/protocol_test.cmake)
endif()
