# The work is done in the library, so more optimisation here would only lengthen the build.
add_compile_options($<$<CONFIG:Release>:-O1>)

spool_program(spool_cli
  bench.cpp
  command.cpp
  command_line.cpp
  console.cpp
  convert.cpp
  destinations.cpp
  evaluate.cpp
  fit.cpp
  fit_data.cpp
  fit_plot.cpp
  fit_report.cpp
  graph_files.cpp
  inspect.cpp
  limit_option.cpp
  main.cpp
  parser.cpp
  quantize.cpp
  train.cpp
  train_data.cpp
  train_report.cpp)
spool_compile_alone(parser.cpp)
spool_system_sources(console.cpp)
set_target_properties(spool_cli PROPERTIES OUTPUT_NAME spool)
target_link_options(spool_cli PRIVATE ${spool_drop_unused_code})
target_compile_definitions(spool_cli PRIVATE SPOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(spool_cli PRIVATE spool_reports spool::mpi CLI11::CLI11)

# Logs and plots are a library of their own, so that the tests can link them.
add_library(spool_reports STATIC csv_log.cpp plot.cpp)
spool_target_defaults(spool_reports)
spool_batch_sources(spool_reports)
target_include_directories(spool_reports INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(spool_reports PUBLIC spool::spool)

spool_precompiled_headers(spool_program_headers <fmt/format.h>)
spool_use_precompiled(spool_program_headers spool_cli spool_reports)
