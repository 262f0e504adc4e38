spool_program(spool-gradbench
  eval.cpp
  gmm.cpp
  hello.cpp
  kmeans.cpp
  llsq.cpp
  lse.cpp
  main.cpp
  modules.cpp)
target_link_libraries(spool-gradbench PRIVATE nlohmann_json::nlohmann_json)
