spool_program(spool_cli arguments.cpp bench.cpp command.cpp evaluate.cpp inspect.cpp main.cpp)
set_target_properties(spool_cli PROPERTIES OUTPUT_NAME spool)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS SPOOL_VERSION="${PROJECT_VERSION}")
