spool_program(spool_cli arguments.cpp bench.cpp command.cpp evaluate.cpp inspect.cpp main.cpp)
target_sources(spool_cli PRIVATE train.cpp train_data.cpp)
set_target_properties(spool_cli PROPERTIES OUTPUT_NAME spool)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS SPOOL_VERSION="${PROJECT_VERSION}")

# What long jobs show and write besides their results.
add_library(spool_reports STATIC csv_log.cpp plot.cpp progress.cpp)
spool_target_defaults(spool_reports)
target_compile_options(spool_reports PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(spool_reports INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(spool_reports PUBLIC spool::spool)
target_link_libraries(spool_cli PRIVATE spool_reports spool::mpi)
target_sources(spool_cli PRIVATE fit.cpp fit_data.cpp fit_plot.cpp)
