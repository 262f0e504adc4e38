foreach(source checkpoint dataset objective stepper team trainer)
  target_sources(spool_training PRIVATE ${CMAKE_CURRENT_LIST_DIR}/${source}.cpp)
endforeach()
