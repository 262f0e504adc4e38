set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/trainer.cpp APPEND PROPERTY
             COMPILE_DEFINITIONS SPOOL_TRAINER_FIXTURES="${CMAKE_CURRENT_LIST_DIR}/fixtures")
if(TARGET spool_cli)
  add_dependencies(test_training spool_cli)
  set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/train_program.cpp APPEND PROPERTY
               COMPILE_DEFINITIONS SPOOL_TRAIN_PROGRAM="$<TARGET_FILE:spool_cli>")
endif()
