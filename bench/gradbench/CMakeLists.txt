spool_program(spool-gradbench
  eval.cpp
  hello.cpp
  main.cpp
  modules.cpp)
target_link_libraries(spool-gradbench PRIVATE nlohmann_json::nlohmann_json)
