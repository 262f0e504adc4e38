target_compile_definitions(test_training PRIVATE SPOOL_TRAINER_FIXTURES="${CMAKE_CURRENT_LIST_DIR}/fixtures")
if(tests_program)
  add_dependencies(test_training spool_cli)
  target_compile_definitions(test_training PRIVATE SPOOL_TRAIN_PROGRAM="$<TARGET_FILE:spool_cli>")
endif()

spool_test_cholmod(test_training)
