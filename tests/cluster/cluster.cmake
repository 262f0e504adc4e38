# Jobs of several processes, all on this machine. "ranks" runs inside a job, and "jobs" starts its own.
set(folder ${CMAKE_CURRENT_LIST_DIR})
get_target_property(mpirun spool_mpi SPOOL_MPIRUN)

spool_cluster_library(spool_no_mpi)
spool_program(test_no_mpi ${folder}/no_mpi.cpp)
target_link_libraries(test_no_mpi PRIVATE spool_no_mpi)
add_test(NAME cluster.no_mpi COMMAND test_no_mpi)

if(mpirun AND TARGET spool_cli)
  set(launch ${mpirun} --allow-run-as-root --oversubscribe --bind-to none --host localhost
             --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo)
  list(JOIN launch " " launch_line)
  spool_program(test_cluster ${folder}/cluster.cpp)
  add_dependencies(test_cluster spool_cli)
  target_link_libraries(test_cluster PRIVATE spool_test_main spool::mpi)
  target_compile_definitions(test_cluster PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>" SPOOL_MPIRUN="${launch_line}")
  add_test(NAME cluster.ranks COMMAND ${launch} -n 3 $<TARGET_FILE:test_cluster> --test-suite=ranks)
  add_test(NAME cluster.jobs COMMAND test_cluster --test-suite=jobs)
  set_tests_properties(cluster.ranks cluster.jobs PROPERTIES TIMEOUT 120 RUN_SERIAL ON)
endif()
